"""Searching one replica: gathers the memories that might answer a query, and ranks them."""

import sqlite3
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from blackboard.features.memory.model.search_terms import (
    STOP_WORDS,
    distinctive,
    is_identifier,
    terms,
)
from blackboard.features.recall.model import scores
from blackboard.features.recall.model.periods import period_in
from blackboard.features.recall.model.scores import Closeness, Memory, ParsedQuery, Scored
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View

from . import search_index
from .entities import Graph
from .filters import Filter
from .lookups import POSTINGS, Finder
from .repeats import credit_first_copies
from .upkeep import SearchFiles
from .word_vectors import SHORTLIST, closeness

CANDIDATES = 200
ANCHORS = 60
"""How many of the best matches have their neighbours in a thread scored too."""
WIDENINGS = (1, 8, 64)
"""Each try multiplies the limits on candidates and on scored terms by one of these."""
UNRELATED, RELATED = 0.1, 0.3
"""The least cosine that counts as a match: when some words matched, and when none did."""
QUERY_CHARS = 4000
T = TypeVar("T")


def search(
    replica: Replica,
    view: View,
    query: str,
    filter: Filter,
    recency: str,
    choose: Callable[[Finder, list[Scored]], tuple[T, bool]],
) -> T:
    """`choose` builds the result and says whether it is enough. If it is not, the search widens."""
    query, today = query[:QUERY_CHARS], view.now.date()
    every, period = terms(query), period_in(query, today)
    files = SearchFiles.of(replica)
    meant = files.meaning(replica, view, query)

    def find(db: sqlite3.Connection) -> T:
        finder = Finder(db, filter)
        sources = finder.sources(every) - STOP_WORDS
        wanted = distinctive(every, " ".join(sources).split())
        exact = finder.holding([term for term in wanted if is_identifier(term)], CANDIDATES)
        linked = Graph(db, filter, partial(search_index.stands, view)).links(query, finder)
        links = {memory.number: link for memory, link in linked.items()}
        parsed = ParsedQuery(sources, period, today.toordinal(), recency, exact, links)
        for widening in WIDENINGS:
            most = CANDIDATES * widening
            words, more = finder.by_words(wanted, most, POSTINGS * widening)
            if sources and not words:
                words, more = finder.by_words(distinctive(every), most, POSTINGS * widening)
            found = _by_number(finder.numbered(words))
            meaning = None
            if meant:
                least = UNRELATED if words else RELATED
                meaning, near = _nearest(finder, meant.cosines, most, least)
                found |= _by_number(near)
                more |= len(meaning) >= most - 1
            both = {n: words.get(n, 0) + (meaning or {}).get(n, 0) for n in found}
            best = [found[n] for n in sorted(both, key=both.__getitem__, reverse=True)]
            around = _by_number(finder.around(best[:ANCHORS]))
            shortlist = _by_number(best[:SHORTLIST]) | around
            close = meant and closeness(finder, meant, list(shortlist.values()))
            found |= around
            found |= _by_number(finder.during(period, CANDIDATES) if period else ())
            found |= _by_number(linked)
            result, enough = choose(finder, _ranked(finder, found, words, meaning, close, parsed))
            if enough or not more:
                break
        return result

    return files.reading(replica, view, find)


def _by_number(found: Iterable[Memory]) -> dict[int, Memory]:
    return {memory.number: memory for memory in found}


def _ranked(
    finder: Finder,
    found: dict[int, Memory],
    words: dict[int, float],
    meaning: dict[int, float] | None,
    close: Closeness | None,
    parsed: ParsedQuery,
) -> list[Scored]:
    """Rank memories. A repeated text is scored as its first copy, so repeating it gains nothing."""
    links = dict(parsed.links)
    later = credit_first_copies(finder, found, [words, meaning or {}, links, *(close or ())])
    ranked = scores.rank(found.values(), words, meaning, parsed._replace(links=links), close)
    return [each for each in ranked if each.memory.number not in later]


def _nearest(
    finder: Finder, cosines: Any, most: int, least: float
) -> tuple[dict[int, float], list[Memory]]:
    """The closest memories that pass the filter, with their cosines rescaled to between 0 and 1."""
    close, looked_at = (cosines > least).nonzero()[0], most
    while True:
        rows = close
        if looked_at < len(close):
            rows = close[cosines[close].argpartition(-looked_at)[-looked_at:]]
        found = finder.numbered((rows + 1).tolist())
        if len(found) >= most // 2 or len(rows) == len(close):
            break
        looked_at *= 8
    scored = sorted(((float(cosines[m.number - 1]), m) for m in found), reverse=True)[:most]
    matches = scores.rescaled({m.number: cosine for cosine, m in scored}, most, least)
    return matches, [m for _, m in scored]
