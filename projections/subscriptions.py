from blackboard import Subscription
from blackboard.projections import Table

subscriptions = Table.of("subscriptions", Subscription)
