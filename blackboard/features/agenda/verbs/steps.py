"""Steps and quotas, for an outside orchestrator."""

from typing import Any

from blackboard.common.errors import Conflict
from blackboard.features.agenda.model import activations, endings, quotas, steps
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.partitions import as_text, partition_of
from blackboard.features.agenda.model.steps import Step
from blackboard.features.agenda.model.subscriptions import subscribed
from blackboard.features.agenda.queries.steps import steps_of
from blackboard.features.agenda.queries.triggers import fetched
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Count, Duration, Json, Name, Ref
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.moments import holding, written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import plain, verb

from . import turns
from .assignments import AssignmentVerbs
from .options import Cost


class StepVerbs(AssignmentVerbs):
    @verb(writes=True)
    def acquire(self, id: Ref, quota: Name, *, idempotency_key: Name | None = None) -> Activation:
        """Ask a quota for room to run one step. Go on if the activation's status is still running.

        If it is waiting instead, stop work on it. `agenda next` gives its events again once there
        is room, with that room kept for them.

        Args:
            id: The activation.

        Example:
            blackboard agenda acquire 3fa85f64 model
        """
        return self._follow(acquire, id, idempotency_key, quota=quota)

    @verb(writes=True)
    def step(
        self,
        id: Ref,
        name: Name,
        result: Json = None,
        *,
        cost: Cost = 0,
        duration: Duration = 0,
        quota: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Step:
        """Record a finished step, which later attempts get in `steps`. A repeat keeps the first.

        Args:
            id: The activation.
            cost: What the step cost.
            duration: How long it took.
            quota: The quota that gave it room, which gets that back and is charged the cost.

        Example:
            blackboard agenda step 3fa85f64 classify '{"level": 2}' --cost 0.01
        """
        session, id, view = self._holder(id)
        told = {"name": name, "result": result, "cost": cost, "duration": duration, "quota": quota}
        view = written(session, command("agenda.step", _record, idempotency_key, id=id, **told))
        step = steps.recorded(view, require(view, Activation, id)._call(), name)
        if step is None:
            raise Conflict(
                f"An event of activation {id} has been erased, so only the step's cost was kept.",
                "Give the activation up with `agenda drop`.",
            )
        return step

    @verb
    def steps(
        self, id: Ref, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Step]:
        """List the results that a call has recorded, over all its attempts.

        Args:
            id: Any of its activations, or its record in `agenda parked`.

        Example:
            blackboard agenda steps 3fa85f64
        """

        def select(view: View) -> Any:
            parked = view.record(Parked, view.resolve(plain(id)))
            last = require(view, Activation, (parked and parked.activation) or plain(id))
            return steps_of(view, last._call())

        return page(holding(self._session, plain(id)), select, limit, cursor)


def acquire(view: View, *, id: str, quota: str) -> Proposal:
    agent = activations.running(view, id).subscription
    if _permit(view, id, quota):
        return Proposal()
    granting = turns.grant(
        view, agent=agent, quota=quota, requests=[turns.Request(new_id(), quota, id)]
    )
    return granting if granting.drafts else endings.pause(view, id=id, quotas=[quota])


def _record(view: View, *, id: str, name: str, quota: str | None, **told: Any) -> Proposal:
    activation = activations.running(view, id)
    permit = _permit(view, id, quotas.defined(view, quota).name) if quota else None
    if quota and not permit and not steps.recorded(view, activation._call(), name):
        raise Conflict(
            f"Activation {id} has not been given room by the quota {quota}.",
            "Ask for it with `agenda acquire` before each step.",
        )
    [last] = fetched(view, activation.triggers[-1:])
    partition = as_text(partition_of(subscribed(view, activation.subscription), last))
    told.update(quota=quota, permit=permit, partition=partition)
    return turns.record_step(view, stage=None, id=id, step=new_id(), name=name, **told)


def _permit(view: View, id: str, quota: str) -> str | None:
    return next((each.id for each in quotas.permits_of(view, id) if each.quota == quota), None)
