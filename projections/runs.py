from blackboard import Run
from blackboard.projections import Table

runs = Table.of("runs", Run)
