"""Seeded everyday work with every feature, and what readers see of all that is in force."""

import random
import re
from contextlib import suppress
from dataclasses import replace

from blackboard import Board, Conflict, Denied, LeaseLost, NotFound
from blackboard.features.runs.verbs import acting_as
from blackboard.kernel.write.moments import with_cold

AGENTS, RUNS = ("ann", "bob"), 5
CLOSED = ("done", "cancelled")


class Crew:
    """Two agents, who each start, end and resume a few runs."""

    def __init__(self, board, seed):
        self.board, self.chance, self.tasks, self.said = board, random.Random(seed), [], 0

    def work(self, steps):
        acts = [getattr(self, name) for name in dir(self) if name.startswith("_do_")]
        for _ in range(steps):
            agent = self.chance.choice(AGENTS)
            own = acting_as(self.board, agent, f"{agent}{self.chance.randrange(RUNS)}")
            name = own._session.author.run
            if name not in {each.name for each in own.runs.list(status="running")}:
                own.runs.start(self._text(), name=name, lease="1h")
            with suppress(Conflict, Denied, LeaseLost, NotFound):  # or it has been trimmed
                self.chance.choice(acts)(own)
            if self.chance.random() < 0.3:
                own.runs.end()

    def _text(self):
        self.said += 1
        return f"{self.chance.choice(['walrus', 'otter', 'heron'])} number {self.said}"

    def _some_tasks(self, most):
        return self.chance.sample(
            self.tasks[-6:], min(len(self.tasks), self.chance.randint(0, most))
        )

    def _do_add(self, own):
        parent = next(iter(self._some_tasks(1)), None) if self.chance.random() < 0.3 else None
        task = own.tasks.add(self._text(), depends_on=self._some_tasks(2), parent=parent)
        self.tasks.append(own.tasks.update(task, add_labels=["db"]).id)

    def _do_a_whole_task(self, own):
        self.tasks.append((task := own.tasks.add(self._text(), labels=["db"])).id)
        claim = own.tasks.claim(task, lease="1h")
        own.reservations.add(f"src/{self.said}.py", reason="Editing")
        claim.step("first", lambda: 1)
        own.checkpoints.save(task.id, objective=self._text())
        own.tasks.note(task, self._text())
        claim.renew()
        claim.done(self._text())

    def _do_claim(self, own):
        if claim := own.tasks.claim_next(lease="1h"):
            for _ in range(3):
                claim.renew()
            claim.step(self._text(), lambda: 2)
            if self.chance.random() < 0.5:
                claim.done(self._text())

    def _do_meddle(self, own):
        for task in self._some_tasks(2):
            take_over = lambda task: own.tasks.claim(task, takeover=True, lease="1h")  # noqa: E731
            self.chance.choice([own.tasks.cancel, own.tasks.reopen, take_over])(task)

    def _do_ask_for_a_verdict(self, own):
        own.tasks.claim(task := own.tasks.add(self._text(), approver="tester")).done("Look")
        if self.chance.random() < 0.7:
            self.board.approvals.approve(task)

    def _do_converse(self, own):
        own.turns.record(self._text(), outcome=self._text(), files=[f"src/{self.said}.py"])
        own.runs.renew(lease="1h")

    def _do_read(self, own):
        self.chance.choice([own.orient, own.news, lambda: own.recall("walrus")])()

    def _do_remember(self, own):
        own.recall("otter", limit=2)
        seen = own.observe("zoo", self._text(), about="zoo.size", value=self.chance.randrange(2))
        old = next(iter(own.decisions()), None)
        own.decide("zoo.plan", self._text(), because=[seen], supersedes=old)

    def _do_talk(self, own):
        for message in own.inbox.list(limit=2):
            own.inbox.acknowledge(message)
        sent = own.inbox.send(self.chance.choice(AGENTS), self._text())
        if self.chance.random() < 0.3:
            own.inbox.reply(sent, self._text())

    def _do_reserve(self, own):
        held = own.reservations.add(f"docs/{self.chance.randrange(4)}.md")
        own.runs.renew(lease="2h")
        if self.chance.random() < 0.5:
            own.reservations.release(held)


def untrimmed(board):
    """The board as it would be now if nothing had been trimmed."""
    return Board(with_cold(board._session))


def in_force(board):
    """Every reading of what is in force. It writes nothing."""
    board = board.at(board.head())
    tasks = [each for each in board.tasks.list() if each.status not in CLOSED]
    memories = [*board.memory.survey()]
    found = {
        "tasks": tasks,
        "lists": [
            [*board.tasks.ready()],
            [*board.tasks.list(status="open", labels=["db"])],
            [*board.runs.list(status="running")],
            [*board.approvals.list(status="pending")],
            [*board.reservations.list()],
            [*board.decisions()],
            [*board.lessons.list()],
            board.tasks.graph(unfinished=True),
        ],
        "importance": [(each.memory.id, each.uses, each.last_used_at) for each in memories],
        "why": [board.why(each.memory.id) for each in memories[-3:]],
        "recall": sorted(
            hit.id
            for hit in board.recall("walrus", kinds=["observation", "decision", "task"], limit=100)
            if hit.kind != "task" or hit.id in {each.id for each in tasks}
        ),
        "trust": [board.trust.get(name) for name in AGENTS],
    }
    for task in tasks:
        parts = board.tasks.notes, board.tasks.steps, board.checkpoints.history
        found[task.id] = [[*read(task.id)] for read in parts]
        found[task.id] += [*board.tasks.list(parent=task), *map(board.get, task.depends_on)]
    readers = [(each.agent, each.name) for each in found["lists"][2]]
    for agent, run in [*readers, *((agent, "newcomer") for agent in AGENTS)]:
        session = board._session
        own = Board(replace(session, author=session.author._replace(agent=agent, run=run)))
        found[f"inbox of {agent} in {run}"] = [[*own.inbox.thread(x)] for x in own.inbox.list()]
        found[f"news for {agent} in {run}"] = own.news(max_chars=50_000).text
        found[f"briefing of {agent} in {run}"] = _timeless(own.orient(max_chars=50_000).text)
    return found


def _timeless(briefing):
    """Without the position, and the list of latest events, which has finished work in it."""
    parts = re.split(r"\n(?=## |Left out)", briefing)[1:]
    return [x for x in parts if not x.startswith(("## Since your", "## Latest events", "Left out"))]
