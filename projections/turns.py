from blackboard import Turn
from blackboard.projections import Table

turns = Table.of("turns", Turn)
