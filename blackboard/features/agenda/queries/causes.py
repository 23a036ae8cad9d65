"""Following events back to their causes."""

from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.alarms import TeamQuiesced, TimerFired
from blackboard.features.agenda.model.breakers import ChainAllowance, deepest
from blackboard.features.agenda.model.joins import JoinExpired
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event

from .triggers import fetched

_FOLLOWING = """FROM commits c INDEXED BY commits_by_root
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE c.root = ? AND c.last <= ? AND NOT e.bookkeeping"""


def cause_of(view: View, activation: Activation) -> str | None:
    """The event that is recorded as the cause of what an activation writes."""
    events = fetched(view, activation.triggers or list(activation.obsolete))
    return deepest(events).id if events else None


def may_lack_allowance(view: View, chain: str | None) -> bool:
    """Whether a trim may have taken this chain's raised limits, while the chain was finished."""
    if not (chain and (floor := view.floor())) or view.occupant(ChainAllowance, chain):
        return False
    return not (root := view.event(chain)) or root.position <= floor


def _reacting(event: Event) -> list[str]:
    """The event's author, as a list. It is empty for an alarm, which is no agent's reaction."""
    is_alarm = event.type in (TimerFired.TYPE, TeamQuiesced.TYPE, JoinExpired.TYPE)
    return [] if is_alarm else [event.agent]


class Causes:
    """A `CauseLookup` over one view, which caches what it reads."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._links: dict[str, tuple[list[str], str | None]] = {}
        self._reached: dict[tuple[str, int], bool] = {}

    def authors(self, event: Event, most: int) -> list[str]:
        """See `CauseLookup`. It stops at an event of depth 0, whose cause was only carried."""
        authors, cause = _reacting(event), event.cause if event.depth else None
        while cause and len(authors) < most:
            if cause not in self._links:
                if (earlier := self._view.event(cause)) is None:
                    break
                self._links[cause] = _reacting(earlier), earlier.cause if earlier.depth else None
            author, cause = self._links[cause]
            authors += author
        return authors

    def reaches(self, chain: str, size: int) -> bool:
        """See `CauseLookup`. Each event whose cause was carried adds `size` to the limit."""
        if not 0 < size <= self._view.position:
            return size <= 0
        if (chain, size) not in self._reached:
            view, args = self._view, (chain, self._view.position)
            beyond = f"SELECT 1 {_FOLLOWING} LIMIT 1 OFFSET ?"
            if last := view.query(beyond, (*args, size - 1)):
                [(carried,)] = view.query(f"SELECT count(*) {_FOLLOWING} AND c.depth = 0", args)
                last = view.query(beyond, (*args, size * (1 + carried) - 1))
            self._reached[chain, size] = bool(last)
        return self._reached[chain, size]
