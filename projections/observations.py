from blackboard import Observation
from blackboard.projections import Table

observations = Table.of("observations", Observation)
