"""Warning the author of a new decision that it reopens another, or rests on what no longer stands.

Choices can be erased, so the index holds none of their words. Each process files the decisions in
force under their words, and adds to that as the log grows. A match is checked against the board.
"""

from collections.abc import Iterator
from itertools import islice
from threading import Lock
from weakref import WeakKeyDictionary

from blackboard.features.decisions import queries
from blackboard.features.decisions.model import IN_FORCE, Decision
from blackboard.features.decisions.queries.likeness import Profile, picks_rejected, resembles
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import listing, name, quoted, short

MOST_COMPARED = 10_000
_MOST_FOR_A_WORD = 50
_QUOTED_CHARS = 120


class _Filed:
    """The newest decisions that have been in force, by their words."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._position = 0
        self._by_topic: dict[str, Profile] = {}
        self._topics: dict[str, dict[str, None]] = {}

    def near(self, view: View, profile: Profile) -> dict[str, Profile]:
        """The decisions that share a word with this one, by topic. Some may have ended since."""
        with self._lock:
            if view.position > self._position:
                for each in queries.in_force_since(view, self._position, MOST_COMPARED)[::-1]:
                    self._file(each)
                self._position = view.position
            return {
                topic: self._by_topic[topic]
                for key in sorted(profile.sought_under(), reverse=True)
                for topic in islice(reversed(self._topics.get(key, {})), _MOST_FOR_A_WORD)
            }

    def _file(self, decision: Decision) -> None:
        if decision.topic in self._by_topic:
            self._forget(decision.topic)
        elif len(self._by_topic) >= MOST_COMPARED:
            self._forget(next(iter(self._by_topic)))
        profile = self._by_topic[decision.topic] = _profile(decision)
        for key in profile.filed_under():
            self._topics.setdefault(key, {})[decision.topic] = None

    def _forget(self, topic: str) -> None:
        for key in self._by_topic.pop(topic).filed_under():
            del self._topics[key][topic]
            if not self._topics[key]:
                del self._topics[key]


_FILED = WeakKeyDictionary[Replica, _Filed]()


def about(replica: Replica, made: Decision) -> Iterator[str]:
    """The warnings for a decision, from what this process has already read of the log."""
    if made.shaken_by:
        yield (
            f"Decision {short(made.id)} is stored, but rests on the retracted or superseded "
            f"{', '.join(map(short, made.shaken_by[:5]))}. `why {short(made.id)}` says more."
        )
    view, new = replica.view(replica.progress), _profile(made)
    found = []
    for topic, filed in _FILED.setdefault(replica, _Filed()).near(view, new).items():
        if topic == made.topic or not _relation(new, filed):
            continue
        old = view.occupant(Decision, topic)
        if old and old.status == IN_FORCE and (relation := _relation(new, _profile(old))):
            found.append((relation, old))
    if found:
        (relation, old), *others = found
        yield _warning(made, relation, old, [each.topic for _, each in others])


def _profile(decision: Decision) -> Profile:
    return Profile.of(decision.topic, decision.choice, decision.reason, decision.rejected)


def _relation(new: Profile, old: Profile) -> str | None:
    if picks_rejected(new, old):
        return "picks an option that was rejected by"
    return "resembles" if resembles(new, old) else None


def _warning(made: Decision, relation: str, old: Decision, others: list[str]) -> str:
    said = f"Decision {short(made.id)} is stored, but {relation} {short(old.id)}, in force on "
    said += f"{name(old.topic)}: {name(old.from_repository or old.agent)} chose "
    said += quoted(old.choice, _QUOTED_CHARS)
    if old.reason:
        said += f" because {quoted(old.reason, _QUOTED_CHARS)}"
    if old.rejected:
        said += f", and rejected {listing(old.rejected, _QUOTED_CHARS)}"
    if others:
        said += f". See also {listing(others, _QUOTED_CHARS)}"
    return (
        f"{said}. If they answer one question, retract yours, and follow that one or decide on "
        f"{name(old.topic)} with supersedes={short(old.id)}."
    )
