"""Noticing that a whole team, in all its processes, has nothing left to do.

Each quiet spell is announced once, by a `team.quiesced` event. The team must then handle some other
event before there can be another. If that event itself followed from an announcement, it is
recorded as the next announcement's cause. So a team that keeps waking itself this way forms one
chain, which the cascade breaker can stop.
"""

from typing import NamedTuple

from blackboard.features.agenda.model import ratings
from blackboard.features.agenda.model.activations import WAITING, Activation
from blackboard.features.agenda.model.alarms import Quiet, TeamQuiesced
from blackboard.features.agenda.model.breakers import FAILURE, BreakerOpened, chain_of
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Draft, Proposal

from .backlog import Backlog
from .limits import call_hold
from .shortlist import Shortlist
from .tracker import TriggerTracker
from .triggers import fetched


class QuietSpell(NamedTuple):
    after: int | None
    """The position of the previous announcement."""
    cause: str | None


class QuietDetector:
    def __init__(self, team: str) -> None:
        self._team, self._tracker = team, TriggerTracker(team=team)

    def spell(self, view: View) -> QuietSpell | None:
        """The quiet spell that is yet to be announced, if there is one."""
        for prospect in self._tracker.prospects(view):
            hold = ratings.hold(prospect, view.now)
            hold = hold or call_hold(view, prospect.follows)
            if not hold or hold.reason not in (f"{FAILURE}_breaker", WAITING):
                return None
        if any(_has_work(view, backlog) for backlog in self._tracker.backlogs.values()):
            return None
        members = self._tracker.subscriptions
        if any(member.activation for member in members):
            return None
        if (last := view.occupant(Quiet, self._team)) is None:
            return QuietSpell(None, None)
        for position in sorted((m.last_started for m in members), reverse=True):
            activation = view.record_at(Activation, position) if position > last.since else None
            events = fetched(view, activation.triggers[-1:]) if activation else []
            if events and events[0].type != TeamQuiesced.TYPE:
                root = view.event(chain_of(events[0]))
                own = root and root.type in (TeamQuiesced.TYPE, BreakerOpened.TYPE)
                return QuietSpell(last.since, events[0].id if own else None)
        return None

    def announce(self, view: View, *, spell: QuietSpell) -> Proposal:
        if self.spell(view) != spell:
            return Proposal()
        return Proposal([Draft(TeamQuiesced(team=self._team))], advances=[f"team:{self._team}"])


def _has_work(view: View, backlog: Backlog) -> bool:
    """Whether the agent has work, not counting what a failure breaker, a wait or parking holds."""
    shortlist = Shortlist.of(backlog)
    shortlist.refresh(view, ratings.Rater(view, ratings.POLICIES["first-in"], {}))
    held = ratings.breaker_hold(backlog.seen, view.now)
    if held and held.reason == f"{FAILURE}_breaker":
        return backlog.running_count > 0
    waits = any(hold.reason for hold in shortlist.holds())
    return bool(backlog.running_count or shortlist.is_ready or shortlist.quotas or waits)
