from blackboard import MemoryBudget
from blackboard.projections import Table

memory_budgets = Table.of("memory_budgets", MemoryBudget)
