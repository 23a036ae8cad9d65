from blackboard import Webhook
from blackboard.projections import Table

webhooks = Table.of("webhooks", Webhook)
