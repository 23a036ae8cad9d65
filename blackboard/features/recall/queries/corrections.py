"""Finding what conflicts with a recall's hits, and putting the later statement first."""

from blackboard.features.memory.model.search_terms import terms
from blackboard.features.observations.model import Observation
from blackboard.features.recall.model.claims import claims_in
from blackboard.features.recall.model.conflicts import Statement, rivals
from blackboard.features.recall.model.scores import Memory, Scored
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from .lookups import Finder
from .repeats import Found
from .search_index import record_of

CHECKED = 50
"""How many of the best hits are checked for conflicts."""
LOOKED_AT = 12
"""How many of the latest memories with a claim's words are compared with it."""


def with_corrections(view: View, finder: Finder, hits: list[Found]) -> list[Found]:
    """The hits, with conflicts marked. A hit's later rival precedes it, even if not matched."""
    reader = _Reader(view, finder)
    best = [(hit.scored.memory, hit.record) for hit in hits[:CHECKED]]
    hit_of = {hit.scored.memory.fingerprint: hit for hit in hits}
    stated = {m.fingerprint: s for m, record in best if (s := reader.statement(m, record))}
    against: dict[int, dict[int, None]] = {}
    for key, statement in stated.items():
        others = stated | reader.like(statement)
        key_of = {each.record.id: other for other, each in others.items()}
        for rival in rivals(statement, list(others.values())):
            against.setdefault(key, {})[other := key_of[rival.record.id]] = None
            against.setdefault(other, {})[key] = None

    placed: dict[int, Found] = {}

    def place(key: int, scored: Scored) -> None:
        statement = reader.known[key][1]
        others = sorted(against[key], key=lambda other: reader.known[other][1].when, reverse=True)
        for other in others:
            memory, rival = reader.known[other]
            if other not in placed and rival.when > statement.when:
                evidence = {f"later than {statement.record.id[:8]}": scored.score}
                place(other, Scored(memory, evidence, {}))
        ids = [reader.known[other][1].record.id for other in others]
        copies = hit_of[key].copies if key in hit_of else 1
        placed[key] = Found(statement.record, scored, copies, ids)

    for key, hit in hit_of.items():
        if key not in against:
            placed[key] = hit
        elif key not in placed:
            place(key, hit.scored)
    return list(placed.values())


class _Reader:
    """Reads memories as statements. One that was repeated counts as of its latest copy."""

    def __init__(self, view: View, finder: Finder) -> None:
        self._view, self._finder = view, finder
        self._seen: set[int] = set()
        self.known: dict[int, tuple[Memory, Statement]] = {}
        """Each statement so far, with its latest copy, by fingerprint."""

    def statement(self, memory: Memory, record: Record | None = None) -> Statement | None:
        """None unless the memory stands and makes a claim. `record` may be any of its copies."""
        key = memory.fingerprint
        if memory.kind == "observation" and key not in self._seen:
            self._seen.add(key)
            record = record or record_of(self._view, memory)
            if isinstance(record, Observation) and (claims := claims_in(record.text)):
                for copy in self._finder.latest_copies(memory, LOOKED_AT):
                    it = record if copy.origin == record.position else record_of(self._view, copy)
                    if isinstance(it, Observation) and it.status == "current":
                        self.known[key] = copy, Statement.of(it, claims)
                        break
        return self.known[key][1] if key in self.known else None

    def like(self, statement: Statement) -> dict[int, Statement]:
        """The latest statements that have the words of one of its claims, by fingerprint."""
        found = []
        for claim in statement.claims:
            words = [term for word in claim.spellings for term in terms(word)[:1]]
            found += self._finder.observing(words, LOOKED_AT)
        return {m.fingerprint: each for m in found if (each := self.statement(m))}
