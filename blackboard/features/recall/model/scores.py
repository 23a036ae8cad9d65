"""Scoring a memory for a query: the sum of its evidence, multiplied by some weights.

The constants were fitted on conversations and bug reports together, and rounded. Only signals that
make sense for any agent's notes are used.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import NamedTuple

from .memories import TRAIL
from .periods import Period

MEANING = 0.35
"""The share of a match that comes from vectors, when there are any."""
BY_WORD = (0.25, 0.2)
"""With vectors for words too: the weights of matching or similar words, and of the whole text."""
PASSAGE = 0.5
"""The weight of how much of the query a memory and its neighbours cover between them."""
NEIGHBOURS = {-2: 0.2, -1: 0.1, 1: 0.4, 2: 0.1}
"""The share of a neighbour's match that a memory gains, by their distance in the thread."""
ANSWER = 0.4
"""The extra share that it gains if the memory just before it asks a question."""
QUESTION = 0.9
"""The share of its own match that a question in a thread keeps."""
THREAD = 0.3
"""The share of its thread's best match that a memory gains."""
IN_PERIOD, PERIOD, SOURCE = 0.2, 1.5, 0.8
"""For a date that the query names, the most added evidence and the most extra weight. For a source
that it names, the extra weight."""
IDENTIFIER = 2
"""The weight of a memory that contains a whole identifier from the query."""
OF_TRAIL = 0.7
"""The weight of a note, a checkpoint or a turn, against a deliberate finding."""
RELATIONS = (0.3, 0.15)
"""The gain for mentioning an entity that is one, or two, relations from one in the query."""
SHARED_IDENTIFIER = 0.05
LENGTH, SHORT, LONG = 0.3, 10, 66
"""A memory's weight grows with this power of its number of terms, between these two numbers."""
LENGTH_BY_WORD = 0.1
"""Length counts for less with vectors for words, since a longer text has more words to match."""
_LEAST_SPAN = 0.2
RECENCY = {"fast": (1.0, 3), "normal": (0.04, 90), "slow": (0.01, 730)}
"""For each setting of `recency`: the extra weight of a new memory, and its half-life in days."""


class Memory(NamedTuple):
    """What the search index knows of a text."""

    number: int
    origin: int
    """The position of the event that made its record."""
    kind: str
    agent: str
    source: str | None
    """The search terms of its `source` field."""
    thread: int | None
    place: int
    """Its place in its thread, from 1. Outside a thread it is 0."""
    day: int
    """Its date, as `date.toordinal` gives it."""
    length: int
    asks: int
    """Whether it has a question mark near its end."""
    confidence: float
    fingerprint: int
    repeats: int
    """Whether it repeats an earlier memory."""


class GraphLink(NamedTuple):
    """How the entity graph leads to a memory."""

    how: str
    weight: float


class ParsedQuery(NamedTuple):
    sources: Collection[str]
    period: Period | None
    today: int
    recency: str
    exact: Collection[int]
    """The numbers of the memories that contain a whole identifier from the query."""
    links: Mapping[int, GraphLink]


class Closeness(NamedTuple):
    """How close memories' words are to the query's in meaning: 0 to 1, by their numbers."""

    alone: dict[int, float]
    with_neighbours: dict[int, float]


class Scored(NamedTuple):
    memory: Memory
    evidence: dict[str, float]
    weights: dict[str, float]

    @property
    def score(self) -> float:
        return sum(self.evidence.values()) * math.prod(self.weights.values())

    def why(self) -> str:
        parts = " + ".join(f"{name} {v:.2f}" for name, v in self.evidence.items() if v >= 0.005)
        weights = [f"{name} {v:.2f}" for name, v in self.weights.items() if abs(v - 1) >= 0.005]
        return " × ".join([f"({parts})", *weights])


def rescaled(cosines: Mapping[int, float], most: int, least: float) -> dict[int, float]:
    """Turn cosines into matches from 0 to 1.

    Zero is at `least` or at the `most`-th best cosine, whichever is higher. The best cosine reaches
    1 only if it stands well above that.
    """
    ordered = sorted(cosines.values(), reverse=True)
    floor = max([least, *ordered[most - 1 : most]])
    span = max(max(ordered, default=0) - floor, _LEAST_SPAN)
    return {number: max(cosine - floor, 0) / span for number, cosine in cosines.items()}


def rank(
    memories: Iterable[Memory],
    words: Mapping[int, float],
    meaning: Mapping[int, float] | None,
    query: ParsedQuery,
    close: Closeness | None = None,
) -> list[Scored]:
    """Score memories, best first. `words` and `meaning` map their numbers to matches, 0 to 1."""
    of_words, of_meaning = (1, 0) if meaning is None else (1 - MEANING, MEANING)
    if close:
        of_words, of_meaning = BY_WORD
    similar = close.alone if close else {}
    matched: dict[tuple[int | None, int], tuple[float, int]] = {}
    best: dict[int | None, float] = {}
    own = []
    for memory in memories:
        by_words = of_words * words.get(memory.number, 0)
        by_similar = max(of_words * similar.get(memory.number, 0) - by_words, 0)
        by_meaning = of_meaning * meaning.get(memory.number, 0) if meaning else 0
        own.append((memory, by_words, by_similar, by_meaning))
        if memory.thread is not None and (match := by_words + by_similar + by_meaning):
            matched[memory.thread, memory.place] = match, memory.asks
            best[memory.thread] = max(match, best.get(memory.thread, 0))
    scored = []
    for memory, by_words, by_similar, by_meaning in own:
        keep = QUESTION if memory.asks and memory.thread is not None else 1
        evidence = {
            "words": keep * by_words,
            "similar words": keep * by_similar,
            "meaning": keep * by_meaning,
        }
        if memory.thread is None and best:
            # It counts as a thread of one. Otherwise every memory in a thread would lead it.
            evidence["no thread"] = THREAD * (by_words + by_similar + by_meaning)
        if close:
            evidence["passage"] = PASSAGE * close.with_neighbours.get(memory.number, 0)
        if memory.thread in best:
            lent = 0.0
            for distance, weight in NEIGHBOURS.items():
                if near := matched.get((memory.thread, memory.place + distance)):
                    lent += near[0] * (weight + ANSWER * (distance == -1 and near[1]))
            evidence |= {"neighbours": lent, "thread": THREAD * best[memory.thread]}
        if link := query.links.get(memory.number):
            evidence[link.how] = link.weight
        weights = _weights(memory, query, LENGTH_BY_WORD if close else LENGTH)
        if "date" in weights:
            evidence["date"] = IN_PERIOD * (weights["date"] - 1) / PERIOD
        scored.append(Scored(memory, evidence, weights))
    keyed = [(each.score, each.memory.number, each) for each in scored]
    return [each for score, _, each in sorted(keyed, reverse=True) if score > 0]


def _weights(memory: Memory, query: ParsedQuery, length: float) -> dict[str, float]:
    extra, half_life = RECENCY[query.recency]
    weights = {
        "length": (min(max(memory.length, SHORT), LONG) / SHORT) ** length,
        "confidence": 0.65 + memory.confidence / 2,
        "recency": 1 + extra * 0.5 ** (max(query.today - memory.day, 0) / half_life),
    }
    if memory.kind in TRAIL:
        weights["trail"] = OF_TRAIL
    if memory.number in query.exact:
        weights["identifier"] = IDENTIFIER
    if memory.source in query.sources:
        weights["source"] = 1 + SOURCE
    if query.period:
        weights["date"] = 1 + PERIOD * query.period.nearness(date.fromordinal(memory.day))
    return weights
