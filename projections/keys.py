from blackboard import Key
from blackboard.projections import Table

keys = Table.of("keys", Key)
