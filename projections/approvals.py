from blackboard import Approval
from blackboard.projections import Table

approvals = Table.of("approvals", Approval)
