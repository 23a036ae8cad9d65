"""The calls that one worker is running: it counts them, renews their leases and cancels them."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock

from blackboard.common.errors import LeaseLost, Unavailable
from blackboard.features.agenda.verbs.starts import Load
from blackboard.features.agenda.verbs.turns import HeldActivation

from .invocation import Agent, Invocation
from .port import Port

RENEWALS_PER_LEASE = 4
SWEEP_SECONDS = 0.2


class Running:
    """Any thread may `remove` a call. The rest is for the worker's own thread.

    Agents with no concurrency or partitions of their own share `slots` between them.
    """

    def __init__(self, port: Port, agents: Mapping[str, Agent], slots: int) -> None:
        self._port, self._slots = port, slots
        self._own_slots = {
            name: agent.terms.agent_concurrency or 1
            for name, agent in agents.items()
            if agent.terms.agent_concurrency or agent.terms.partition_by
        }
        self._lock = Lock()
        self._calls: dict[str, Invocation] = {}
        self._by_agent: Counter[str] = Counter()
        self._companies: Counter[int] = Counter()
        """How many calls have each `company`: a cap on this worker's calls, or 0 for no cap."""
        self._renewals: dict[str, tuple[float, HeldActivation]] = {}
        """When to renew each lease, by activation id, or by agent if its calls share one lease."""
        self._sweep_at = 0.0

    def __len__(self) -> int:
        return len(self._calls)

    def ids(self) -> list[str]:
        with self._lock:
            return list(self._calls)

    def add(self, call: Invocation) -> None:
        """Count a call as running. Its start renewed its lease, so the next renewal can wait."""
        held = call.held
        self._renew_later(held.author.agent if held.start.partition_key else held.id, held)
        with self._lock:
            self._calls[held.id] = call
            self._by_agent[held.author.agent] += 1
            self._companies[held.company] += 1

    def remove(self, call: Invocation) -> None:
        with self._lock:
            del self._calls[call.held.id]
            self._by_agent[call.held.author.agent] -= 1
            self._companies[call.held.company] -= 1

    def load(self, calls_left: float) -> Load:
        with self._lock:
            running, counts = len(self._calls), self._by_agent.copy()
            company = min((most for most in +self._companies if most), default=0)
        own = self._own_slots
        shared = self._slots - running + sum(counts[name] for name in own)

        def room(name: str) -> int:
            free = own[name] - counts[name] if name in own else min(1 - counts[name], shared)
            return 0 if 0 < company <= running else max(0, int(min(free, calls_left)))

        return Load(running, company, room)

    def tend(self) -> float:
        """Renew leases and interrupt cancelled calls. Give the seconds until that is next due."""
        for name, (due, held) in list(self._renewals.items()):
            if not (name in self._calls if name == held.id else self._by_agent[name]):
                del self._renewals[name]
            elif due <= time.monotonic():
                self._renew_later(name, held)
                with suppress(LeaseLost, Unavailable):  # a loss is reported when the call ends
                    self._port.renew(held.author, None if held.start.partition_key else held.id)
        if not self._calls:
            return math.inf
        if self._sweep_at <= time.monotonic():
            with suppress(Unavailable):
                self._sweep()
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        return min([self._sweep_at, *(at for at, _ in self._renewals.values())]) - time.monotonic()

    def _renew_later(self, name: str, held: HeldActivation) -> None:
        due = time.monotonic() + self._port.ledger.lease / RENEWALS_PER_LEASE
        self._renewals[name] = due, held

    def _sweep(self) -> None:
        """Interrupt the calls whose chains have been cancelled."""
        if self._port.any_cancelled():
            for call in self._calls.copy().values():
                call.cancel_if_unwanted()
