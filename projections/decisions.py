from blackboard import Decision
from blackboard.projections import Table

decisions = Table.of("decisions", Decision)
