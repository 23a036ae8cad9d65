"""Reading and steering the agenda."""

from collections.abc import Callable, Sequence
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.features.agenda.model import focus, parking
from blackboard.features.agenda.model.focus import Focus
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.queries.explanations import Explanation, explain
from blackboard.features.agenda.queries.items import AgendaItem, items
from blackboard.features.agenda.queries.parking import parked_in
from blackboard.features.agenda.queries.trimming.gaps import has_queues
from blackboard.features.agenda.queries.trimming.races import despite_trims
from blackboard.kernel.index.view import View
from blackboard.kernel.model.values import Count, Duration, Json, Moment, Name, Pattern, Prose, Refs
from blackboard.kernel.write.moments import as_of, with_cold
from blackboard.kernel.write.pages import Page, at_hand, page
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import plain, verb

from .options import Number
from .requests import ReplyVerbs
from .steps import StepVerbs


class AgendaVerbs(StepVerbs, ReplyVerbs):
    """Which agent runs next, and why."""

    @verb
    def why(self, name: Name, *, partition: Json = None, at: Moment | None = None) -> Explanation:
        """Say why an agent ran, or did not.

        Args:
            name: The agent.
            partition: Explain the partition with this value, instead of the one that is next.
            at: A position or time to explain, instead of now.

        Example:
            blackboard agenda why profiler --at "10m ago"
        """
        return despite_trims(
            self._session.replica, lambda: explain(self._at(at).view(), name, partition)
        )

    @verb(writes=True)
    def focus(
        self,
        pattern: Pattern,
        *,
        weight: Number = 1,
        reason: Prose = "",
        valid_for: Duration | None = None,
        idempotency_key: Name | None = None,
    ) -> Focus:
        """Prefer events on some topics, in every team on the board.

        Args:
            pattern: The topics. Its earlier weight is replaced.
            weight: What to add to their rating. Below 0 puts them off, and 0 ends the focus.
            reason: Why.
            valid_for: How long it lasts; by default until it is ended.

        Example:
            blackboard agenda focus 'incident.db.>' --weight 5 --valid-for 1h
        """
        request = {"pattern": pattern, "weight": weight, "reason": reason, "valid_for": valid_for}
        return self._session.record(
            Focus, command("agenda.focus", focus.focus, idempotency_key, **plain(request))
        )

    @verb
    def focuses(self, *, limit: Count | None = None, cursor: Name | None = None) -> Page[Focus]:
        """List the focuses in force, oldest first.

        Example:
            blackboard agenda focuses
        """
        return page(self._session, lambda v: at_hand(v, focus.in_force(v)), limit, cursor)

    @verb
    def parked(
        self, name: Name | None = None, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Parked]:
        """List the events that are parked, oldest first, each with its reason and traceback.

        Args:
            name: Only this agent's.

        Example:
            blackboard agenda parked
        """
        return page(self._session, lambda view: parked_in(view, name), limit, cursor)

    @verb(writes=True)
    def retry(
        self,
        parked: Refs = (),
        *,
        of: Name | None = None,
        fresh: bool = False,
        idempotency_key: Name | None = None,
    ) -> int:
        """Give parked events back to their agents, with fresh attempts, and say how many.

        Args:
            parked: Records that `agenda parked` lists.
            of: Instead, the oldest 1,000 of this agent's.
            fresh: Run their steps again, instead of using the recorded results.

        Example:
            blackboard agenda retry --of profiler
        """
        if bool(parked) == bool(of):
            raise Invalid(
                "retry needs either parked events or `of`.", "`agenda parked` lists what there is."
            )

        def rule(view: View, *, ids: Sequence[str], of: str | None, fresh: bool | None) -> Any:
            if of:
                ids = [each.id for each in parked_in(view, of).first(parking.RETRIED_AT_ONCE)]
            return parking.retry(view, ids=ids, fresh=bool(fresh))

        session = self._session
        request = plain({"ids": parked, "of": of, "fresh": fresh or None})
        done = session.write(command("agenda.retry", rule, idempotency_key, **request))
        events = session.after(done).events_at(range(done.first, done.last + 1)) if done else []
        return sum(len(event.details["parked"]) for event in events)

    @verb
    def list(
        self,
        *,
        team: Name | None = None,
        of: Name | None = None,
        at: Moment | None = None,
        policy: Callable[..., Any] | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[AgendaItem]:
        """List the agents and partitions that have work, next first, with ratings and holds.

        Args:
            team: Only this team's.
            of: Only this agent's.
            at: A position or time to show, instead of now.
            policy: Rate by this, and not by each team's stock policy.

        Example:
            blackboard agenda list
        """

        def select(view: View) -> Any:
            return at_hand(view, items(view, team, policy, of))

        return despite_trims(
            self._session.replica, lambda: page(self._at(at), select, limit, cursor)
        )

    def _at(self, moment: object) -> Session:
        """A session at a moment. It reads cold storage if a trim took what the queues need."""
        session = as_of(self._session, plain(moment))
        return with_cold(session) if session.past and not has_queues(session.view()) else session
