"""Seeded workloads, run with and without trims, must give out the same work in the same order."""

import random
from contextlib import ExitStack

import pytest

from blackboard import Board, Conflict, LeaseLost, NotFound
from blackboard.kernel.index import host
from blackboard.testing import Clock

KEYED = {"partition_by": "data.key", "agent_concurrency": 3}
JOIN = {"join": ["in.a", "in.b"], "join_by": "data.key"}
LOOP = {"on": "loop.>", "max_events": 6, "max_depth": 9}
AGENTS = {
    "serial": {"on": "in.>"},
    "batch": {"on": "in.>", "batch": 3},
    "debounced": {"on": "in.a", "debounce": 5},
    "keyed": {"on": "in.>", **KEYED},
    "holding": {"on": "in.>", "hold_when_parked": True, **KEYED},
    "keyed-batch": {"on": ["in.b", "out.>"], "batch": 3, "cooldown": 4, **KEYED},
    "unordered": {"on": "in.>", "agent_concurrency": 3, "max_rate": 6, "per": 30},
    "join": {**JOIN, "join_timeout": 40},
    "keyed-join": {**JOIN, "agent_concurrency": 2, "join_timeout": 40},
    "timer": {"every": 20, "on": "in.a", **KEYED},
    "quiet": {"on_quiet": True},
    "auditor": {"types": ["trigger.parked", "timer.fired"], "agent_concurrency": 2},
    "ping": {**LOOP, "batch": 2},
    "pong": {**LOOP, **KEYED},
    "idle": {"on": "never.>", **KEYED},
}


class Workload:
    """An outside orchestrator. Its choices depend on the seed, and on what the board gives it."""

    def __init__(self, seed, folder, stack):
        self.chance, self.clock = random.Random(seed), Clock("2030-01-01T00:00:00Z")
        self.folder, self.stack, self.held, self.told = folder, stack, [], []
        self.board = self.open("first", create=True)
        self.board.quotas.define("model", rate=3, per=25, concurrency=2)
        self.names = self.chance.sample(sorted(AGENTS), 5)
        if {"ping", "pong"} & {*self.names}:
            self.names = sorted({*self.names, "ping", "pong"})
        for name in self.names:
            self.subscribe(name)

    def open(self, name, **more):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(host, "derived_folder", lambda _: self.folder / name)
            opened = Board.open(self.folder / "board", agent="owner", clock=self.clock, **more)
        return self.stack.enter_context(opened)

    def subscribe(self, name):
        self.board.agenda.subscribe(name, max_attempts=2, **AGENTS[name])

    def move(self, n):
        moves = [self.write, self.take, self.end, self.wait, self.meddle]
        self.chance.choices(moves, [3, 10, 10, 2, 1])[0](n)

    def write(self, n):
        topic = self.chance.choice(["in.a", "in.a", "in.b", "in.b", "loop.x", "noise"])
        data = {"n": n, "key": self.chance.randrange(4)}
        if self.chance.random() < 0.5:
            self.board.publish(topic, data)
        else:
            self.board.observe(topic, "Seen", data=data)

    def take(self, n):
        if given := self.board.agenda.next(lease=self.chance.choice([30, 30, 10**6])):
            self.held.append(given)
            events = [(e.type, e.topic, e.data, e.recorded_at) for e in given.events]
            self.told.append((n, given.subscription, events, given.attempt, given.steps))

    def end(self, n):
        if not self.held:
            return None
        agenda, luck = self.board.agenda, self.chance.random()
        given = self.held.pop(self.chance.randrange(len(self.held)))
        data = {"n": n, "key": n % 4}
        topic = "loop.x" if given.subscription in ("ping", "pong") else "out.x"
        try:
            if luck < 0.05:
                return None  # its worker dies
            if n % 3 == 0 and "ask" not in given.steps:
                if agenda.acquire(given.id, "model").status != "running":
                    return self.told.append((n, "put down"))
                agenda.step(given.id, "ask", n, cost=1, quota="model")
            if luck < 0.25:
                agenda.fail(given.id)
            elif luck < 0.45:
                agenda.finish(given.id, observe=[{"topic": topic, "text": "Made", "data": data}])
            else:
                agenda.finish(given.id, publish=[{"topic": topic, "data": data}])
        except (LeaseLost, NotFound, Conflict):
            self.told.append((n, "too late"))

    def wait(self, n):
        self.clock.advance(self.chance.choice([1, 3, 10, 35]))

    def meddle(self, n):
        board, luck = self.board, self.chance.random()
        parked, breakers = board.agenda.parked()[:1], board.breakers.list()[:1]
        if breakers and luck < 0.3:
            board.breakers.reset(breakers[0].id)
        elif parked and luck < 0.6:
            board.agenda.retry([parked[0].id])
        elif parked and luck < 0.7:
            board.agenda.drop(parked[0].id)
        elif luck > 0.9 and (running := board.chains.list(status="running")[:1]):
            board.chains.cancel(running[0].id)

    def agenda(self, board):
        live = [c for s in ("running", "waiting", "parked") for c in board.chains.list(status=s)]
        return {
            "list": list(board.agenda.list()),
            "why": [str(board.agenda.why(name)) for name in self.names],
            "parked": list(board.agenda.parked()),
            "breakers": list(board.breakers.list()),
            "quotas": list(board.quotas.list()),
            "chains": live,
            "trees": [board.chains.get(each.id) for each in live[:3]],
        }

    def pause(self, chance, n, *, trims):
        """Either way a new tracker follows, since which agent is tidied first depends on one."""
        board, head = self.board, self.board.head()
        before, moved = self.agenda(board), 0
        moment, is_new = head + 1 - chance.choice([0, 0, head // 9]), chance.random() < 0.5
        if trims:
            moved = board.trim(moment, to=self.folder / "cold").moved
        if not moved or is_new:
            self.board = self.open(f"host-{n}" if trims else "first")
        assert self.agenda(self.board) == before
        return moved


def run(seed, folder, moves, *, trims):
    chance, moved = random.Random(seed), 0
    with ExitStack() as stack:
        workload = Workload(seed, folder, stack)
        for n in range(moves):
            workload.move(n)
            if chance.random() < 1 / 50 or n == moves - 1:
                moved += workload.pause(chance, n, trims=trims)
        if trims:
            assert moved and workload.board.verify().problems == []
        return workload.told


@pytest.mark.parametrize(
    ("seed", "moves"),
    [(0, 200), *(pytest.param(n, 500, marks=pytest.mark.slow) for n in range(1, 12))],
)
def test_trims_change_nothing_that_an_orchestrator_sees(tmp_path, seed, moves):
    untrimmed = run(seed, tmp_path / "whole", moves, trims=False)
    assert len(untrimmed) > moves / 20
    assert run(seed, tmp_path / "trimmed", moves, trims=True) == untrimmed
