"""`sql` through a server. It is confined as `query` is, and its cells keep their types."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from itertools import islice
from typing import Any
from uuid import UUID

from blackboard.analytics.results import QueryResult
from blackboard.common.errors import Invalid
from blackboard.kernel.model.values import Json, Text
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session

MAX_ROWS = 1_000_000
MAX_BYTES = 32 * 2**20
SECONDS = 60
_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "Decimal": Decimal,
    "UUID": UUID,
    "float": float,
    "bytes": bytes.fromhex,
    "tuple": lambda items: tuple(map(_cell, items)),
    "dict": lambda pairs: {_cell(key): _cell(value) for key, value in pairs},
}


@internal()
def typed_rows(session: Session, query: Text, params: Json) -> QueryResult:
    """Run a confined query. The first row of the result holds the columns' types."""
    from blackboard.analytics.engine import Engine
    from blackboard.analytics.sandbox import Request
    from blackboard.analytics.statements import without_our_tables

    request = Request(
        without_our_tables(query), params, MAX_ROWS + 1, SECONDS, MAX_BYTES, typed=True
    )
    result = Engine.of(session.replica).query(session.replica, session.view(), request)
    if result.truncated:
        raise Invalid(
            f"The answer passes a thin client's limit of {MAX_ROWS:,} rows or {MAX_BYTES:,} bytes.",
            "Sum it up in the query, or read it in parts with LIMIT and OFFSET on `board.at(...)`.",
        )
    return result


class Rows:
    """A query's whole answer, with the ways to fetch it that a DuckDB cursor has."""

    def __init__(
        self,
        session: Session,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
    ) -> None:
        result = typed_rows(session, **typed_rows.verb.checked({"query": query, "params": params}))
        self.description = [
            (name, kind, None, None, None, None, None)
            for name, kind in zip(result.columns, result.rows[0], strict=True)
        ]
        self._rows = (tuple(map(_cell, row)) for row in islice(result.rows, 1, None))

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def df(self) -> Any:
        return import_module("pandas").DataFrame(self.fetchall(), columns=self._names())

    fetchdf = fetch_df = df

    def pl(self) -> Any:
        frame = import_module("polars").DataFrame
        return frame(self.fetchall(), self._names(), orient="row", infer_schema_length=None)

    def close(self) -> None:
        self._rows.close()

    def __enter__(self) -> "Rows":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _names(self) -> list[str]:
        return [column[0] for column in self.description]


def _cell(sent: Any) -> Any:
    if isinstance(sent, dict):
        [(kind, parts)] = sent.items()
        return _READERS.get(kind, str)(parts)
    return [*map(_cell, sent)] if isinstance(sent, list) else sent
