"""Working out which events a trim takes out of the index.

An event stays unless a feature says that it is finished. A finished event also stays if a remaining
event or record names it by id, unless a feature has called `loosen` on the one that names it.
A plug-in's events, and those that this version cannot read, always stay.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from blackboard.kernel import installed
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.tables import MISSING, OPEN
from blackboard.kernel.index.view import View
from blackboard.kernel.manifest import StockFeature, load
from blackboard.kernel.model.records import Record

from .marker import facts_between, ids_in, named_after, positions_of, stock_types

LASTING = frozenset(
    {"decision", "erasure", "lesson", "memory_change", "observation", "result", "retraction"}
)
"""No trim takes any version of these kinds, so SQL can read them without cold storage."""
_BATCH = 20_000
_VERSIONS = "SELECT kind, valid_from, origin, valid_to, changes FROM versions"
_Version = tuple[str, int, int, int, bytes | None]


class Plan:
    """What a trim will drop. Each feature's `finished` functions read `view`, and mark what may go.

    Events are named by their positions, and records by their origins.
    """

    def __init__(self, view: View, through: int) -> None:
        self.view, self.through = view, through
        """The board now, and the last position that may go."""
        self.notes: list[str] = []
        """Sentences for the owner, on what is holding history back and how to let it go."""
        self._released: defaultdict[str, set[int]] = defaultdict(set)
        self._forgetful: set[str] = set()
        self._members: defaultdict[int, list[int]] = defaultdict(list)
        self._loose: set[int] = set()
        self._held, self._gone = {through}, set[int]()
        self._checked = view.position

    def release(self, kind: type[Record], origins: Iterable[int]) -> None:
        """These records are finished. Each goes with all its versions, if they are old enough."""
        self._released[kind._KIND].update(origins)

    def release_unfiled(self, kind: type[Record]) -> None:
        """The records of this kind that are in no slot are finished."""
        sql = f"SELECT origin FROM versions WHERE kind = ? AND valid_to = {OPEN} AND slot IS NULL"
        self.release(kind, (origin for (origin,) in self.view.query(sql, [kind._KIND])))

    def forget_versions(self, kind: type[Record]) -> None:
        """Replaced versions of this kind may go, since only reads of the past use them."""
        self._forgetful.add(kind._KIND)

    def spend(self, positions: Iterable[int]) -> None:
        """These events may go. They changed no record, and nothing needs them any more."""
        self._gone.update(each for each in positions if each <= self.through)

    def tie(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Pairs of positions: if the first event stays, so does the second, with its record."""
        for owner, member in pairs:
            self._members[owner].append(member)

    def loosen(self, positions: Iterable[int]) -> None:
        """These old events, and the records that they began, do not keep what they name."""
        self._loose.update(positions)

    def hold(self, positions: Iterable[int]) -> None:
        """These events stay, whatever else is said of them."""
        self._held.update(positions)

    def settle(self) -> None:
        """Ask every feature what may go, and then keep whatever the remaining events need."""
        for feature in installed.stock():
            for target in feature.finished if isinstance(feature, StockFeature) else ():
                load(feature, target)(self)
        assert LASTING.isdisjoint({*self._forgetful, *filter(self._released.get, self._released)})
        self._weigh_versions()
        self._held.update(self._foreign_or_damaged())
        self._gone -= self._held
        needed = {
            member
            for owner, members in self._members.items()
            if owner not in self._gone
            for member in members
        }
        for versions in self._every_version():
            needed.update(self._needed_by(versions))
        for events in self._old_events():
            needed.update(positions_of(self.view, self._named_by(events), self.through))
        self._keep(needed | named_after(self.view, self.through, self.through))

    def catch_up(self, view: View) -> bool:
        """Keep the events that newer ones have named meanwhile. True if that changed the plan."""
        before, self.view = len(self._gone), view
        self._keep(named_after(view, self._checked, self.through))
        self._checked = view.position
        return len(self._gone) != before

    @property
    def moved(self) -> int:
        """How many events go."""
        return len(self._gone)

    def kept(self) -> list[int]:
        """The positions of the old events that stay."""
        return [at for events in self._old_events() for at, _ in events if at not in self._gone]

    def _weigh_versions(self) -> None:
        """An event that changed records may go only if each of those changes may."""
        for versions in self._every_version():
            for kind, valid_from, origin, valid_to, _ in versions:
                if valid_from > self.through:
                    self._held.add(origin)
                elif origin in self._released[kind] or (
                    self._is_forgotten(kind, valid_to) and valid_from != origin
                ):
                    self._gone.add(valid_from)
                else:
                    self._held.update((valid_from, origin))

    def _is_forgotten(self, kind: str, valid_to: int) -> bool:
        return valid_to <= self.through and kind in self._forgetful

    def _needed_by(self, versions: Iterable[_Version]) -> Iterator[int]:
        """For the versions of records that stay: their events, and what their fields name."""
        ids = set[str]()
        for kind, valid_from, origin, valid_to, changes in versions:
            if origin not in self._gone and not self._is_forgotten(kind, valid_to):
                ids.update(() if origin in self._loose else ids_in(changes))
                yield valid_from
        yield from positions_of(self.view, ids, self.through)

    def _named_by(self, events: Iterable[tuple[int, bytes | None]]) -> set[str]:
        binding = (facts for at, facts in events if at not in self._gone and at not in self._loose)
        return {id for facts in binding for id in ids_in(facts)}

    def _keep(self, positions: set[int]) -> None:
        """Keep these events after all, with everything that they need in turn."""
        while positions := positions & self._gone:
            self._gone -= positions
            listed = [msgspec.json.encode(sorted(positions)).decode()]
            among = "IN (SELECT value FROM json_each(?))"
            facts = self.view.query(
                f"SELECT position, facts FROM events WHERE position {among}", listed
            )
            versions = self.view.query(
                f"{_VERSIONS} INDEXED BY versions_by_origin WHERE origin {among}", listed
            )
            positions = {
                *(member for owner in positions for member in self._members.get(owner, ())),
                *self._needed_by(versions),
                *positions_of(self.view, self._named_by(facts), self.through),
            }

    def _foreign_or_damaged(self) -> Iterator[int]:
        found = self.view.query(
            "SELECT position FROM events WHERE position <= ? AND (NOT readable"
            f" OR fate = {MISSING} OR type NOT IN (SELECT value FROM json_each(?)))",
            (self.through, stock_types()),
        )
        return (position for (position,) in found)

    def _every_version(self) -> Iterator[list[_Version]]:
        sql = f"""{_VERSIONS} WHERE kind = ? AND (valid_from, origin) > (?, ?) AND valid_from <= ?
            ORDER BY valid_from, origin LIMIT {_BATCH}"""
        for kind in KINDS:
            last = (0, OPEN)
            while batch := self.view.query(sql, (kind, *last, self.view.position)):
                yield batch
                last = batch[-1][1:3]

    def _old_events(self) -> Iterator[list[tuple[int, bytes | None]]]:
        return facts_between(self.view, 0, self.through)
