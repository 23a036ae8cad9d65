from blackboard import Grant
from blackboard.projections import Table

grants = Table.of("grants", Grant)
