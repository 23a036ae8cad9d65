"""The agenda for an outside orchestrator, which asks who is next and runs that agent itself."""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

from pydantic import Field

from blackboard.common.errors import Denied
from blackboard.features.agenda.model import activations, endings, joins, parking, retries
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.partitions import partition_of
from blackboard.features.agenda.model.subscriptions import subscribed
from blackboard.features.agenda.queries.causes import cause_of
from blackboard.features.agenda.queries.steps import results_of
from blackboard.features.agenda.queries.tracker_cache import cached_tracker
from blackboard.features.agenda.queries.triggers import everyone, fetched
from blackboard.features.decisions.verbs import DecisionVerbs
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Data, Duration, Name, Names, Prose, Ref
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.moments import view_holding, with_cold, written
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.staged import Stage, StagingSession
from blackboard.kernel.write.verbs import plain, taking, verb
from blackboard.kernel.write.writer import Command

from . import turns
from .options import Cost, check_lease
from .scheduler import NothingReady, Scheduler
from .starts import Load
from .subscriptions import SubscriptionVerbs


class Assignment(Activation):
    """An activation that the caller holds and is to run, with its events."""

    events: list[Event] = Field(description="What woke the agent, in order")
    partition: Any = Field(default=None, description="The value that names its partition")
    missing: list[str] = Field(
        default_factory=list, description="The patterns that a join lacked at its deadline"
    )
    steps: dict[str, Any] = Field(
        default_factory=dict, description="The results that its call has recorded so far, by name"
    )


@internal(writes=True)
def give_back(session: Session, id: Name) -> None:
    """Release an activation that `next` took for a caller who has since gone."""
    AssignmentVerbs(session)._follow(endings.release, id, None)


def _release(agenda: "AssignmentVerbs", assignment: Assignment) -> None:
    give_back(agenda._session, assignment.id)


class AssignmentVerbs(SubscriptionVerbs):
    @taking(_release)
    @verb(writes=True)
    def next(
        self,
        *,
        team: Name | None = None,
        among: Names = (),
        lease: Duration = 300,
        policy: Callable[..., Any] | None = None,
        idempotency_key: Name | None = None,
    ) -> Assignment | None:
        """Take the best activation that can run now, if there is one. End it with finish or fail.

        Args:
            team: Only this team's agents.
            among: Only these agents.
            lease: How long you may take before its events go to someone else.
            policy: Rate by this, and not by each team's stock policy.

        Example:
            blackboard agenda next --lease 10m --json
        """
        session, id = self._session, None
        if session.past is not None:
            raise Denied("A view of the past is read-only.", "Use `agenda list` to see its agenda.")
        check_lease(plain(lease))
        for name in among:
            subscribed(session.view(), name)
        if idempotency_key:
            id = sha256(f"{session.author.agent}\n{idempotency_key}".encode()).hexdigest()[:20]
            if _is_trimmed(session.view(), id, among):
                session = with_cold(session)
        with cached_tracker(session.replica, among, team) as tracker:
            scheduler = Scheduler(
                session,
                among or None,
                team=team,
                run=session.author.run,
                lease=plain(lease),
                policy=policy,
                tick_once=True,
                tracker=tracker,
            )
            while not (id and session.view().record(Activation, id)):
                if isinstance(taken := scheduler.next(Load(), id), NothingReady):
                    return None
                id = taken[0].id if taken else id
        view = session.view()
        activation = require(view, Activation, id)
        events, seen = fetched(view, activation.triggers), subscribed(view, activation.subscription)
        return Assignment(
            **dict(activation),
            events=events,
            partition=partition_of(seen, events[-1]),
            missing=joins.missing(seen, events),
            steps={each.name: each.result for each in results_of(view, activation._call())},
        )

    @verb(writes=True)
    def finish(
        self,
        id: Ref,
        *,
        observe: Sequence[Data] = (),
        publish: Sequence[Data] = (),
        decide: Sequence[Data] = (),
        cost: Cost = 0,
        idempotency_key: Name | None = None,
    ) -> Activation:
        """End an activation as a success, and commit its writes with it, exactly once.

        Args:
            id: The activation.
            observe: The parameters of an `observe`, to be written as the agent.
            publish: The parameters of a `publish`.
            decide: The parameters of a `decide`.
            cost: What the run cost.

        Example:
            blackboard agenda finish 3fa85f64 --observe '{"topic": "profile", "text": "Slow"}'
        """
        session, id, view = self._holder(id)
        stage = Stage(session, view.event(session.author.cause or ""))
        staged = StagingSession(session.writer, session.author, stage=stage)
        writes: list[tuple[Any, Sequence[Any]]] = [
            (ObservationVerbs(staged).observe, observe),
            (ObservationVerbs(staged).publish, publish),
            (DecisionVerbs(staged).decide, decide),
        ]
        if require(view, Activation, id).status == activations.RUNNING:
            for write, each in writes:
                for arguments in each:
                    write(**arguments)
        request = {"id": id, "writes": [observe, publish, decide], "cost": cost}
        rule = partial(turns.acknowledge, id=id, stage=stage, cost=cost)
        view = written(session, Command("agenda.finish", request, rule, idempotency_key))
        return require(view, Activation, id)

    @verb(writes=True)
    def fail(
        self,
        id: Ref,
        *,
        error: Name = "Error",
        traceback: Prose = "",
        cost: Cost = 0,
        idempotency_key: Name | None = None,
    ) -> Activation:
        """End an activation as a failure. Its events are retried, then parked after max_attempts.

        Args:
            id: The activation.
            error: The kind of error. It can never be erased, so keep content out of it.
            traceback: What went wrong. It is kept if the event is parked.
            cost: What the run cost.

        Example:
            blackboard agenda fail 3fa85f64 --error Timeout
        """
        told = {"error": error, "traceback": traceback, "cost": cost}
        return self._follow(retries.fail, id, idempotency_key, **told)

    @verb(writes=True)
    def drop(
        self, id: Ref, *, reason: Name = "unwanted", idempotency_key: Name | None = None
    ) -> Activation:
        """Skip an activation's events without running it, or give up a parked event, on record.

        Args:
            id: The activation, or a record that `agenda parked` lists.
            reason: Why, in a word or two.

        Example:
            blackboard agenda drop 3fa85f64
        """
        session, view = self._session, view_holding(self._session, plain(id))
        if not (parked := view.record(Parked, view.resolve(plain(id)))):
            return self._follow(endings.drop, id, idempotency_key, reason=reason)
        request = plain({"id": parked.id, "reason": reason})
        view = written(session, command("agenda.drop", parking.give_up, idempotency_key, **request))
        return _given_up(view, parked, reason)

    @verb(writes=True)
    def renew(
        self, id: Ref, *, lease: Duration = 300, idempotency_key: Name | None = None
    ) -> Activation:
        """Extend an activation's lease.

        Args:
            id: The activation.
            lease: How long from now.

        Example:
            blackboard agenda renew 3fa85f64 --lease 10m
        """
        check_lease(plain(lease))
        return self._follow(endings.renew, id, idempotency_key, lease=lease)

    def _follow(
        self, rule: Callable[..., Proposal], ref: object, key: str | None, /, **request: Any
    ) -> Activation:
        """Run a rule on an activation, as its agent, and give the activation as it then is."""
        session, id, _ = self._holder(ref)
        view = written(session, command(f"agenda.{rule.__name__}", rule, key, id=id, **request))
        return require(view, Activation, id)

    def _holder(self, ref: object) -> tuple[Session, str, View]:
        """Find an activation: a session that writes as its agent, its full id, and a view of it."""
        view = view_holding(self._session, plain(ref))
        activation = require(view, Activation, plain(ref))
        return self._as(activation.subscription, cause_of(view, activation)), activation.id, view


def _is_trimmed(view: View, id: str, among: Sequence[str]) -> bool:
    """Whether the activation with this id was started, and has since been trimmed.

    The id is also the idempotency key of the commit that started it, and keys outlast a trim.
    """
    if not view.floor() or view.record(Activation, id):
        return False
    agents = among or everyone(view)
    return any(view.is_key_used(name, id) for name in agents)


def _given_up(view: View, parked: Parked, reason: str) -> Activation:
    """A parked event that was given up, as the `Activation` that `drop` must return."""
    shared = {
        name: getattr(parked, name) for name in ("id", "position", "recorded_at", "agent", "key")
    }
    return Activation(
        **shared,
        subscription=parked.subscription,
        team=subscribed(view, parked.subscription).team,
        triggers=[*parked.partners, parked.event],
        through=0,
        lease_ends_at=parked.recorded_at,
        status="dropped",
        reason=reason,
        partition_key=parked.partition_key,
    )
