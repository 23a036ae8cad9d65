"""A chain's timeline: its tree with each failed attempt, and what each call was doing when."""

import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from blackboard.features.agenda.model.activations import RUNNING, WAITING, Activation
from blackboard.features.agenda.model.chains import ChainNode
from blackboard.features.agenda.model.parking import PARKED
from blackboard.kernel.index.view import View

from .chain_calls import root_event
from .chain_list import starts_of
from .chain_status import Inquiry
from .chain_tree import in_order, whole
from .tracker import TriggerTracker

QUEUED, ATTEMPT = "queued", "attempt"
_FAILED = ("failed", "lost")
_FIRST_END = """SELECT CAST(changes AS TEXT) FROM versions INDEXED BY versions_by_origin
    WHERE origin = ? AND kind = 'activation'
    AND json_extract(CAST(changes AS TEXT), '$.ended_at') NOT NULL ORDER BY valid_from LIMIT 1"""


class Stretch(NamedTuple):
    """A time in which a node did one thing."""

    doing: str
    """queued, running, failed or waiting."""
    start: datetime
    end: datetime


class Trace:
    def __init__(self, view: View, ref: str, tracker: TriggerTracker) -> None:
        self._view, self.now = view, view.now
        self.root = root_event(view, ref)
        start = starts_of(view, [self.root.position]).get(self.root.position)
        self.started_at = view.at(start).now if start else None
        inquiry = Inquiry(view, self.root.id, tracker)
        self.reasons = [*dict.fromkeys(inquiry.reasons())]
        self.parked = [each for each in inquiry.parked() if each.status == PARKED]
        self.chain = whole(view, self.root, self.reasons, inquiry.activations)
        self._calls: dict[str, list[Activation]] = defaultdict(list)
        self._earlier: dict[str, Activation | None] = {}
        """For each activation, its agent's previous try at the same event, in whichever call."""
        tried: dict[tuple[str, str], Activation] = {}
        for each in inquiry.activations:
            self._calls[each._call()].append(each)
            self._earlier[each.id] = tried.get((each.subscription, each.triggers[-1]))
            tried.update({(each.subscription, id): each for id in each.triggers})
        attempts = {node.id: node for node in self._attempts()}
        self.nodes = in_order(
            [*(self._told(n, attempts) for n in self.chain.tree), *attempts.values()]
        )
        """Parents first. An attempt's id is that of its activation, with `!` after it."""
        self._began = {node.id: node.started_at for node in self.nodes}

    def stretches(self, node: ChainNode) -> list[Stretch]:
        """What a node was doing when. What has not ended lasts until now. Empty for an event."""
        if node.kind == "event":
            return []
        if node.kind == "call":
            return [*self._of_call(node)]
        end = node.started_at + timedelta(seconds=node.duration)
        if node.kind == "wait":
            return [Stretch(WAITING, node.started_at, self.now if node.status == WAITING else end)]
        return [Stretch("failed" if node.status in _FAILED else RUNNING, node.started_at, end)]

    def _told(self, node: ChainNode, attempts: Container[str]) -> ChainNode:
        """Move a failed step under its attempt, and add to a call the quotas that it waited for."""
        if node.kind == "step" and node.status == "failed":
            runs = self._calls[node.parent or ""]
            within = f"{runs[bisect(runs, node.position, key=attrgetter('position')) - 1].id}!"
            return node.model_copy(update={"parent": within}) if within in attempts else node
        runs = self._calls[node.id] if node.kind == "call" else []
        if quotas := dict.fromkeys(name for each in runs for name in each.quotas[:1]):
            notes = filter(None, [node.text, f"waited for the quota {', '.join(quotas)}"])
            return node.model_copy(update={"text": ", ".join(notes)})
        return node

    def _attempts(self) -> Iterator[ChainNode]:
        """A node for each failed attempt, except in a call that had only the one activation."""
        for call, runs in self._calls.items():
            for each in runs if len(runs) > 1 else ():
                status, end = self._ending(each)
                if status in _FAILED:
                    yield ChainNode(
                        kind=ATTEMPT,
                        id=f"{each.id}!",
                        parent=call,
                        position=each.position,
                        agent=each.subscription,
                        name=str(each.attempt),
                        status=status,
                        text=each.error or "Its worker died or fell silent",
                        started_at=each.recorded_at,
                        duration=(end - each.recorded_at).total_seconds(),
                    )

    def _of_call(self, node: ChainNode) -> Iterator[Stretch]:
        runs = self._calls[node.id]
        earlier = self._earlier[runs[0].id]
        free = self._ending(earlier)[1] if earlier else self._began[node.parent or ""]
        idle = QUEUED
        for each in runs:
            status, end = self._ending(each)
            yield Stretch(idle, min(free, each.recorded_at), each.recorded_at)
            yield Stretch("failed" if status in _FAILED else RUNNING, each.recorded_at, end)
            idle, free = WAITING if status == WAITING else QUEUED, end
        if (until := self.now if runs[-1].is_open else runs[-1].ended_at) and until > free:
            yield Stretch(idle, free, until)

    def _ending(self, run: Activation) -> tuple[str, datetime]:
        """How and when an activation stopped running.

        Dropping an open call overwrites both, so for a dropped one an earlier version is read.
        """
        if run.status == "dropped":
            first = json.loads(self._view.query(_FIRST_END, [run.position])[0][0])
            return first["status"], datetime.fromisoformat(first["ended_at"])
        return run.status, run.ended_at or self.now
