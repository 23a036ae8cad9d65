"""`wake.sleep`, `wake.wait_for` and `wake.request`: recording a wait, and learning how it ended."""

import asyncio
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from datetime import datetime
from threading import Lock
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.features.agenda.model import waits
from blackboard.features.agenda.model.activations import WAITING
from blackboard.features.agenda.verbs import call_waits
from blackboard.features.agenda.verbs.call_waits import Known
from blackboard.kernel.model.records import Record
from blackboard.kernel.write.calls import GiveBack
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Deferred

from . import commits
from .journal import Journal, Need
from .port import Port
from .wait_gate import WaitGate

_ID = re.compile(r"[0-9a-f]{20}")
Terms = dict[str, Any]
"""What a wait is for, as `call_waits.begin` takes it."""


class WaitDesk:
    """Watches the waits of calls that are still running. The worker's thread answers."""

    def __init__(self, port: Port, alert: Callable[[], object]) -> None:
        self._port, self.alert = port, alert
        self._lock = Lock()
        self._watched: dict[Need, WaitGate] = {}

    def __bool__(self) -> bool:
        return bool(self._watched)

    def watch(self, need: Need, gate: WaitGate) -> None:
        with self._lock:
            self._watched[need] = gate

    def answer(self) -> datetime | None:
        """Meet the needs whose waits have ended, put off the rest, and give the next deadline."""
        watched: dict[Need, WaitGate] = {}

        def ids() -> list[str]:
            with self._lock:
                self._watched = {n: gate for n, gate in self._watched.items() if not n.is_over}
                watched.update(self._watched)
            return [need.wait or "" for need in watched]

        ended, still_open, deadline = self._port.waits(ids)
        with self._lock:  # a call's wait that began meanwhile may have ended before these
            behind = {gate for need, gate in self._watched.items() if need not in watched}
        found = [(need, known) for need in watched if (known := ended.get(need.wait or ""))]
        for need, known in sorted(found, key=lambda each: each[1].wait.ended):
            if watched[need] in behind:
                self.alert()
                continue
            with self._lock:
                gate = self._watched.pop(need)
            gate.offer(need, known.wait.ended, known)
        for need in watched:
            if need.wait in still_open:
                need.put_off()
        return deadline


class WaitRun(Deferred[Any]):
    """One wait of a handler. `known` is its record, if an earlier activation began it."""

    def __init__(
        self,
        journal: Journal,
        desk: WaitDesk,
        gate: WaitGate,
        activation: str,
        name: str,
        known: Known | None,
        terms: Terms,
    ) -> None:
        self._journal, self._desk, self._activation = journal, desk, activation
        self._gate, self._name, self._known, self._terms = gate, name, known, terms

    def result(self, give_back: GiveBack[Any] | None = None) -> Any:
        with self._journal.named(self._name):
            if self._known and self._known.wait.status != WAITING:
                return self._given(self._known)
            return self._given(self._need(is_async=False).future.result())

    async def aio(self, give_back: GiveBack[Any] | None = None) -> Any:
        with self._journal.named(self._name):
            return self._given(await asyncio.wrap_future(self._need(is_async=True).future))

    def _given(self, known: Known) -> Record | None:
        if known.wait.erased:
            raise self._journal.parks(f"The wait {self._name!r} has been erased.")
        if known.outcome and known.outcome.erased:
            raise self._journal.parks(f"The answer to the wait {self._name!r} has been erased.")
        return known.outcome

    def _need(self, *, is_async: bool) -> Need:
        id = self._known.wait.id if self._known else new_id()
        need = self._journal.need(wait=id, is_async=is_async)

        def begun(written: Future[Any]) -> None:
            error = written.exception()
            if isinstance(error, Invalid) and error.message == call_waits.ERASED:
                error = self._journal.parks(error.message)
            if error:
                need.refuse(error)
            else:
                self._desk.alert()

        if self._known and self._known.wait.status != WAITING:
            self._gate.offer(need, self._known.wait.ended, self._known)
            return need
        # Watch the wait before writing it, or one that ends later could be handed over first.
        self._desk.watch(need, self._gate)
        if self._known:
            self._desk.alert()
        else:
            facts = {"id": self._activation, "wait": id, "name": self._name, **self._terms}
            begin = command("wait", call_waits.begin, None, blind=True, uncontended=True, **facts)
            written = commits.submit(self._journal.port, self._journal.session, begin)
            written.add_done_callback(begun)
        return need


def sleeping(seconds: float) -> Terms:
    return {"kind": waits.SLEEP, "seconds": seconds}


def is_record(on: object) -> bool:
    return isinstance(on, Record) or (isinstance(on, str) and bool(_ID.fullmatch(on)))


def for_event(on: str, where: Mapping[str, Any], after: int, seconds: float | None) -> Terms:
    waits.check_where(where)
    facts = {"kind": waits.EVENT, "on": on, "after": after, "seconds": seconds}
    return {**facts, "where": where} if where else facts


def for_record(id: str, seconds: float | None) -> Terms:
    return {"kind": waits.RECORD, "subject": id, "seconds": seconds}


def for_reply(topic: str, data: dict[str, Any], seconds: float) -> Terms:
    facts = {"kind": waits.REPLY, "subject": new_id(), "seconds": seconds}
    return {**facts, "topic": topic, "data": data}
