from blackboard import MemoryChange
from blackboard.projections import Table

memory_changes = Table.of("memory_changes", MemoryChange)
