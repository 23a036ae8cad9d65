from blackboard import Parked
from blackboard.projections import Table

parked = Table.of("parked", Parked)
