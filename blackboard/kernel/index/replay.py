"""Folding a log into a private index, to check the shared one or to replace it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import zip_longest
from pathlib import Path

from blackboard.kernel.catalog import KINDS
from blackboard.log.contract import Blobs, Entry, Log

from .fold import Fold
from .replica import Replica, batches
from .tables import Damaged, Progress, Tables
from .view import View

_BATCH = 2000
_WITHOUT_HISTORY = [
    f"SELECT * FROM {name} ORDER BY 1, 2" for name in ("streams", "lanes", "set_aside")
]
_AFTER_A_TRIM = [
    "SELECT name, head, unreadable, position, checksum, extended FROM streams ORDER BY 1",
    "SELECT * FROM lanes ORDER BY 1",
    "SELECT * FROM used_keys ORDER BY 1",
    "SELECT * FROM set_aside WHERE sequence > {fence} ORDER BY 1, 2",
]
"""A host that followed a trim keeps a little more than one that began from its base."""
_CONTENTS = (
    "SELECT last, * FROM commits WHERE last > ?1 AND last <= ?2 ORDER BY last",
    "SELECT position, * FROM events WHERE position > ?1 AND position <= ?2 ORDER BY position",
    "SELECT origin, * FROM links WHERE origin > ?1 AND origin <= ?2 ORDER BY 1, 3, 4",
    "SELECT valid_from, kind, origin, replaces, slot, rank, changes, checksum,"
    " CASE WHEN valid_to <= ?3 THEN valid_to END FROM versions"
    " WHERE kind IN (SELECT value FROM json_each(?4)) AND valid_from > ?1 AND valid_from <= ?2"
    " ORDER BY 1, 2, 3",
)


class Replay:
    def __init__(
        self, tables: Tables, blobs: Blobs | None, shrinks_with: Log | None = None
    ) -> None:
        self.tables = tables
        self.progress = Progress()
        self._fold = Fold(tables, blobs, shrinks_with)

    def feed(self, entries: Iterable[Entry]) -> View:
        for batch in batches(entries):
            self.progress = self._fold.apply(batch)
        return self.view

    @property
    def view(self) -> View:
        return View(self.tables, self.progress.position, lambda: self.progress.time)


@contextmanager
def replaying(
    blobs: Blobs | None, within: Path | None = None, shrinks_with: Log | None = None
) -> Iterator[Replay]:
    from .scratch import scratch  # a new host loads this module even if it replays nothing

    with scratch(within) as tables:
        yield Replay(tables, blobs, shrinks_with)


@contextmanager
def as_a_new_host(replica: Replica, through: int) -> Iterator[Replay]:
    """Replay the log through a sequence as a new host would: from its base, if it has one."""
    log = replica.log
    with replaying(log.blobs, replica.folder, log) as replay:
        if log.start().sequence:
            from .trimming import base_rows

            replay.progress = base_rows.load(log, replay.tables)
        if through > replay.progress.sequence:
            replay.feed(log.read(replay.progress.sequence, through))
        yield replay


def replayed_beside(replica: Replica, replay: Replay) -> tuple[Progress, int | None]:
    """Replay the log as far as the index has come. Give that point, and where they first differ."""
    log = replica.log
    replay.feed(log.read(replay.progress.sequence, replica.progress.sequence))
    with closing(Tables(replica.tables.path)) as frozen:
        frozen.open()
        frozen.query("BEGIN")  # writers go on, and this connection does not see them
        seen = frozen.progress()
        replay.feed(log.read(replay.progress.sequence, seen.sequence))
        try:
            return seen, first_difference(frozen, replay)
        except Damaged:
            return seen, seen.position


def first_other_commit(one: View, other: View, floor: int = 0) -> int | None:
    """The first position past a floor at which two histories part, or one ends before the other."""
    for mine, theirs in zip_longest(one.commits(floor), other.commits(floor)):
        if mine is None or theirs is None or mine.digest != theirs.digest:
            return int((mine or theirs).first)
    return None


def first_difference(tables: Tables, replay: Replay) -> int | None:
    """The first position at which an index differs from a replay of as many entries."""
    progress, truth = tables.progress(), replay.progress
    view = View(tables, progress.position, lambda: progress.time)
    # These say how far this host has purged, which a replay cannot know.
    progress.purged_at, progress.vacuumed_at = truth.purged_at, truth.vacuumed_at
    rest = [sql.format(fence=truth.fence) for sql in _AFTER_A_TRIM]
    same = progress == truth and all(
        tables.query(sql) == replay.tables.query(sql)
        for sql in (rest if truth.trims else _WITHOUT_HISTORY)
    )
    return first_other_row(view, replay.view) or (None if same else truth.position)


def first_other_row(one: View, other: View, floor: int = 0) -> int | None:
    """The first position whose rows differ in two indexes. Through `floor`, `one` may lack rows."""
    kinds = json.dumps(list(KINDS))
    for start in range(0, one.position, _BATCH):
        bounds = (start, min(start + _BATCH, one.position), one.position, kinds)
        differing = []
        for sql in _CONTENTS:
            is_versions = "?4" in sql
            args = bounds if is_versions else bounds[:2]
            mine, theirs = one.query(sql, args), other.query(sql, args)
            if mine != theirs:
                lacking = {*theirs}.difference(mine)
                differing += [row[0] for row in {*mine}.difference(theirs)]
                differing += [row[0] for row in lacking if row[2 if is_versions else 0] > floor]
        if differing:
            return int(min(differing))
    return None
