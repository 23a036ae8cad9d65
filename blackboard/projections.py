"""What the author of a read model imports."""

from blackboard.analytics.definitions import Column, Source, SqlView, Table, columns_of

__all__ = ["Column", "Source", "SqlView", "Table", "columns_of"]
