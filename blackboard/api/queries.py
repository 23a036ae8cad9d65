"""SQL over the board. DuckDB loads on first use."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from blackboard.analytics.results import TableInfo as TableInfo
from blackboard.index.replica import Replica
from blackboard.model.values import Text

from .verbs import Verbs, verb

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Result

    from blackboard.analytics.engine import Engine
else:
    Result = Any


class QueryVerbs(Verbs):
    @verb
    def sql(self, query: Text, params: Sequence[Any] | Mapping[str, Any] | None = None) -> Result:
        """Run one DuckDB query over the board as it is now.

        `NAME_at(position or time)` gives a table as it was, and `NAME_history` all its versions.

        Args:
            params: A list of values for `?`, or a mapping of values for `$name`.

        Example:
            blackboard sql 'select topic, count(*) from observations group by 1'
        """
        replica = self._session.replica
        return _engine(replica).sql(replica, self._session.view(), query, params)

    @verb
    def tables(self) -> list[TableInfo]:
        """List the tables that SQL can read, with their columns and what those mean.

        Example:
            blackboard tables
        """
        return _engine(self._session.replica).tables()


def _engine(replica: Replica) -> "Engine":
    from blackboard.analytics.engine import Engine

    return Engine.of(replica)
