"""What the author of a read model imports."""

from blackboard.analytics.definitions import Table
from blackboard.analytics.folds import Rows, fold

__all__ = ["Rows", "Table", "fold"]
