"""Reserving files, and seeing who holds them."""

import os
from typing import Annotated

from pydantic import BeforeValidator

from blackboard.common.errors import Invalid
from blackboard.features.reservations import queries
from blackboard.features.reservations.model import rules
from blackboard.features.reservations.model.reservations import Reservation
from blackboard.features.tasks.queries.claims import held_by
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Count, Name, Prose, Ref, Texts, listed
from blackboard.kernel.write.leases import Lease
from blackboard.kernel.write.moments import written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.kernel.write.writer import Command

from .paths import in_checkout, reservable

MAX_TASKS = 100
"""The most held tasks that one reservation is for."""


def _as_text(value: object) -> object:
    items = [value] if isinstance(value, os.PathLike) else listed(value)
    if not isinstance(items, list):
        return items
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in items]


Paths = Annotated[Texts, BeforeValidator(_as_text)]


class ReservationVerbs(Verbs):
    """Files that a run means to edit, so that others keep off them."""

    @verb(writes=True)
    def add(
        self,
        paths: Paths,
        *,
        lease: Lease | None = None,
        reason: Prose = "",
        idempotency_key: Name | None = None,
    ) -> Reservation:
        """Reserve files for your run. If another holds any of them, the error says who and why.

        Reserving the same paths again renews the reservation. One that you make while you hold a
        task ends with your claim.

        Args:
            paths: Files, folders or globs, such as src/api or '*.sql'.
            lease: The most that it lasts; by default as long as your run, or an hour outside one.
            reason: What you are doing to them.

        Example:
            blackboard reservations add src/api 'docs/*.md' --reason "Renaming the client"
        """
        who = self._session.author[:2]
        stored = [*dict.fromkeys(map(reservable, paths))]
        if not stored:
            raise Invalid("`paths` is empty.", "Give at least one file, folder or glob.")

        def deciding(view: View) -> Proposal:
            view = view.frozen()
            recent = queries.recent(view)
            tasks = [each.id for each in held_by(view, *who, MAX_TASKS)]
            return rules.add(
                view, who, recent, tasks, paths=stored, lease=plain(lease), reason=reason
            )

        request = {"paths": stored, "lease": lease, "reason": reason}
        view = written(
            self._session, Command("reservations.add", request, deciding, idempotency_key)
        )
        [event] = view.events_at([view.position])
        id = event.details.get("reservation", event.id)
        return require(view, Reservation, id)._as_of(view.now)

    @verb(writes=True)
    def release(
        self, id: Ref, *, force: bool = False, idempotency_key: Name | None = None
    ) -> Reservation:
        """Give up a reservation. One that has already ended is left as it is.

        Args:
            force: Release it although another agent or run holds it.

        Example:
            blackboard reservations release 3fa9c1
        """
        who = self._session.author[:2]

        def deciding(view: View) -> Proposal:
            return rules.release(view, who, id=plain(id), force=force)

        request = {"id": id, "force": force}
        view = written(
            self._session, Command("reservations.release", request, deciding, idempotency_key)
        )
        return require(view, Reservation, plain(id))._as_of(view.now)

    @verb
    def list(
        self,
        *,
        paths: Paths = (),
        by: Name | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Reservation]:
        """List the live reservations, oldest first.

        Args:
            paths: Only those that cover any of these files, or overlap these folders or globs.
            by: Only this agent's.

        Example:
            blackboard reservations list --paths src/api/client.py
        """
        asked = in_checkout(paths) if paths else None
        return page(
            self._session, lambda view: queries.live(view.frozen(), asked, by), limit, cursor
        )
