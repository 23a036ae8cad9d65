"""A trim's steps for SQL: the tables' old rows go to cold storage as Parquet.

They hold up no writer. DuckDB loads on first use.
"""

from blackboard.kernel.index.replica import Replica


def store(replica: Replica, cold: str, through: int) -> list[str]:
    """Store the rows, and give notes for the owner. Call it before the marker drops them."""
    from blackboard.analytics.engine import Engine

    return Engine.of(replica).store(replica, cold, through)


def clear(replica: Replica, cold: str) -> None:
    from blackboard.analytics.engine import Engine

    Engine.of(replica).clear(replica, cold)
