"""Which memories a search may find, as a SQL condition on the table `memories`, aliased `m`."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec

from blackboard.features.agenda.model.partitions import value_at
from blackboard.features.agenda.model.waits import comparable
from blackboard.features.recall.model.memories import OTHER_TURN, STORED_AS
from blackboard.kernel.index.selections import matching
from blackboard.kernel.model.patterns import literal_prefix


def hashed(text: str) -> int:
    """The number that the index stores in place of a text that it only needs to compare."""
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def _value_at(data: str | None, path: str) -> str:

    return comparable([value_at(msgspec.json.decode(data or "{}"), path)])


def _equal(key: str, value: Any) -> tuple[str, list[Any]]:
    """The test for one entry of `where`. As on the agenda, a run stands in for a missing thread."""
    if key.startswith("data."):
        from blackboard.features.agenda.model.waits import comparable  # slow to import

        test = "value_at((SELECT json FROM data WHERE number = m.number), ?) = ?"
        return test, [key.removeprefix("data."), comparable([value])]
    if not isinstance(value, str | None):
        return "?", [False]
    code = None if value is None else hashed(value)
    if key == "thread":
        return "coalesce(m.thread, m.written_in) IS iif(m.thread IS NULL, ?, ?)", [value, code]
    return f"m.{key} IS ?", [code if key == "about" else value]


@dataclass(frozen=True)
class Filter:
    position: int
    now: datetime
    topic: str = ">"
    by: Sequence[str] = ()
    tags: Sequence[str] = ()
    kinds: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    hidden_too: bool = False
    run: str | None = None
    """The run whose working memory is included."""
    all_runs: bool = False
    where: Sequence[tuple[str, Any]] = ()
    caller_run: str | None = None
    named: Sequence[int] = ()
    """The origins of tasks whose old ids are in the query. They are found even if unfinished."""
    within: Sequence[str] = ()
    """The topic patterns that the caller is limited to, if any."""

    def standing(self) -> "Filter":
        """A filter for every standing memory that the caller may see, whatever it asked for."""
        return Filter(
            self.position, self.now, run=self.run, all_runs=self.all_runs, within=self.within
        )

    def is_broad(self) -> bool:
        """Whether most memories are likely to pass."""
        narrowing = self.by, self.tags, self.since, self.until, self.where, self.within
        has_observations = not self.kinds or "observation" in self.kinds
        return self.topic == ">" and has_observations and not any(narrowing)

    def sql(self) -> tuple[str, list[Any]]:
        tests: list[str] = ["m.position <= ?"]
        args: list[Any] = [self.position]

        def add(test: str, *values: Any) -> None:
            tests.append(test)
            args.extend(values)

        if not self.hidden_too:
            add("(m.hidden_at IS NULL OR m.hidden_at > ?)", self.position)
            add("(m.expires IS NULL OR m.expires > ?)", self.now.timestamp())
        if not self.all_runs:
            add("(m.run IS NULL OR m.run = ? OR m.kept_at <= ?)", self.run, self.position)
        if self.topic != ">":
            tests.append(matching("m.topic", [self.topic], args))
        if self.within:
            tests.append(matching("m.topic", self.within, args))
        if self.by:
            add(f"m.agent IN ({', '.join('?' * len(self.by))})", *self.by)
        if self.kinds:
            add(f"m.kind IN ({', '.join('?' * len(self.kinds))})", *self._stored_kinds())
        else:
            named = ", ".join("?" * len(self.named))
            add(f"(NOT m.optional OR m.origin IN ({named}))", *self.named)
        if OTHER_TURN in self.kinds and "turn" not in self.kinds and self.caller_run:
            add("(m.kind != 'turn' OR m.written_in IS NOT ?)", self.caller_run)
        for key, value in self.where:
            test, values = _equal(key, value)
            add(test, *values)
        for tag in self.tags:
            add("? IN (SELECT value FROM json_each(m.tags))", tag)
        for test, time in ((">=", self.since), ("<=", self.until)):
            if time:
                add(f"m.time {test} ?", time.timestamp())
        return " AND ".join(tests), args

    def indexed(self) -> Iterator[tuple[str, list[Any]]]:
        """Conditions that a SQL index can answer. Whatever passes the filter meets each of them."""
        among = "IN (SELECT value FROM json_each(?))"
        if self.kinds and "observation" not in (kinds := self._stored_kinds()):
            yield f"kind != 'observation' AND kind {among}", [json.dumps(kinds)]
        if self.by:
            yield f"agent {among}", [json.dumps([*self.by])]
        if prefix := literal_prefix(self.topic):
            args: list[Any] = []
            yield matching("topic", [prefix if prefix == self.topic else f"{prefix}>"], args), args

    def _stored_kinds(self) -> list[str]:
        return [STORED_AS.get(name, "turn") for name in self.kinds]


def add_functions(db: sqlite3.Connection) -> None:
    """Give a new connection the functions that filters call."""
    db.create_function("value_at", 2, _value_at, deterministic=True)
