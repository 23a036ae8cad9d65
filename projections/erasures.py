from blackboard import Erasure
from blackboard.projections import Table

erasures = Table.of("erasures", Erasure)
