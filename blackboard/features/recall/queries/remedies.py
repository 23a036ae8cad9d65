"""Advice for a search that found nothing: which other argument would make its words match."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from blackboard.features.memory.model.search_terms import distinctive, terms
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View

from . import old_ids
from .filters import Filter
from .lookups import Finder
from .searcher import QUERY_CHARS
from .upkeep import SearchFiles


def remedies(
    replica: Replica, view: View, query: str, filter: Filter
) -> Iterator[tuple[str, str, str]]:
    """Yield a description of what would match, with the argument and value that would find it."""
    words = distinctive(terms(query[:QUERY_CHARS]))

    def finds(wider: Filter) -> bool:
        def look(db: sqlite3.Connection) -> bool:
            holders = old_ids.holders(view, finder := Finder(db, wider), query)
            return bool(finder.holding(words, 1) if holders is None else holders)

        return SearchFiles.of(replica).reading(replica, view, look)

    if not filter.kinds:
        for what, kind in (("An unfinished task", "task"), ("A note on a task", "note")):
            if finds(replace(filter, kinds=[kind])):
                yield what, "kinds", kind
    below = f"{filter.topic}.>"
    if not filter.topic.endswith(">") and finds(replace(filter, topic=below)):
        yield "Something on a topic below that one", "topic", below
