from blackboard import Focus
from blackboard.projections import Table

focuses = Table.of("focuses", Focus)
