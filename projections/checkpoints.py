from blackboard import Checkpoint
from blackboard.projections import Table

checkpoints = Table.of("checkpoints", Checkpoint)
