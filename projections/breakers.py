from blackboard import Breaker
from blackboard.projections import Table

breakers = Table.of("breakers", Breaker)
