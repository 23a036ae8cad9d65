from blackboard import Membership
from blackboard.projections import Table

memberships = Table.of("memberships", Membership)
