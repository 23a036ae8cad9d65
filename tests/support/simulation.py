"""A board in memory, on which real schedulers and rules meet a seeded run of bad luck.

The log, the index's searches and the clock are stand-ins. Between a worker's read, its decision and
its commit, others may act, time may pass and it may die. A seed decides all of it.
"""

import random
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

from blackboard import LeaseLost, Team
from blackboard.features.agenda.model import endings, retries
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.ratings import Prospect
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.queries import causes, limits, picks, tracker
from blackboard.features.agenda.verbs import ledger, scheduler, starts, turns
from blackboard.features.agenda.verbs.scheduler import NothingReady, Scheduler
from blackboard.features.observations.model import EventPublished
from blackboard.kernel.model.rules import Draft, Proposal, Stamp
from blackboard.kernel.write.writer import Author

LEASE = 20
UNLUCKY_STEPS = 60
MOST_STEPS = 1500


class Memory:
    """A `State`. A commit makes a new one, so a worker's view goes stale as a real one does."""

    def __init__(self, world):
        self._world, self.position, self.sequence = world, 0, 0
        self.heads, self._records, self._slots, self.topics = {}, {}, {}, {}

    @property
    def now(self):
        return self._world.now

    def event(self, id):
        return self._world.named.get(id)

    def record(self, kind, id):
        event = self.event(id)
        return event and self._records.get((kind, event.position))

    def filed(self, kind, slot, limit=None):
        return [self._records[kind, origin] for origin in self._slots.get((kind, slot), ())][:limit]

    def occupant(self, kind, slot):
        origins = self._slots.get((kind, slot))
        return self._records[kind, origins[0]] if origins else None

    def naming(self, kind, fact, name, latest=-1):
        return []

    def floor(self):
        return 0

    trimmed_at = floor

    def is_used(self, kind, prefix):
        return False

    def after(self, author, proposal):
        new = copy(self)
        new.heads = self.heads | dict.fromkeys(proposal.advances, self.position + 1)
        new._records, new._slots, new.topics = {**self._records}, {**self._slots}, {**self.topics}
        cause = author.cause and self.event(author.cause)
        for draft in proposal.drafts:
            new._fold(draft, author, cause)
        return new

    def _fold(self, draft, author, cause):
        position, payload = self.position + 1, draft.payload
        id = draft.id or str(position)
        stamp = Stamp(id, position, self.now, author.agent, "key", None, draft.topic)
        event = SimpleNamespace(
            **stamp._asdict(),
            type=payload.TYPE,
            details=vars(payload),
            data=vars(payload).get("data", {}),
            cause=author.cause,
            depth=cause.depth + 1 if cause else 0,
            root=cause and (cause.root or cause.id),
        )
        self._world.history.append(event)
        self._world.named[id] = event
        self.topics[draft.topic] = (*self.topics.get(draft.topic, ()), event)
        for kind, origin, fields, slot, _ in list(payload.evolve(stamp, self)):
            if old := self._records.get((kind, origin)):
                record, left = old.model_copy(update=fields), (kind, old._filing()[0])
                self._slots[left] = [o for o in self._slots.get(left, ()) if o != origin]
            else:
                record = kind.model_validate({**vars(payload), **fields, **stamp._asdict()})
            self._records[kind, origin] = record
            if slot is not None:
                self._slots[kind, slot] = sorted([*self._slots.get((kind, slot), ()), origin])
        self.position = position


def waiting(view, subscription, after, limit):
    events = view.topics.get(subscription.on[0], ())
    return [e for e in events if e.position > after and e.agent != subscription.name][:limit]


class TriggerTracker:
    def __init__(self, names, team):
        self._names, self.backlogs, self.forget = names, {}, None
        self.waits = SimpleNamespace(
            update=lambda *_: None, awaits=lambda _: False, due={}, next_deadline=None
        )

    def prospects(self, view):
        self.searches, found = {}, []
        for name in self._names:
            seen = view.occupant(Subscription, name)
            self.searches[name] = tracker.AgentSearch(seen, seen.cursor)
            found += [Prospect(seen, event) for event in waiting(view, seen, seen.cursor, 1)]
        self.subscriptions = [search.subscription for search in self.searches.values()]
        return found


class Causes(causes.Causes):
    def reaches(self, chain, size):
        followed = [events for topic, events in self._view.topics.items() if topic]
        return sum(event.root == chain for events in followed for event in events) >= size


def team_room(view, team, concurrency, wanted):
    ends = [a.lease_ends_at for a in view.filed(Activation, team) if a.lease_ends_at > view.now]
    free = min(wanted, max(0, concurrency - len(ends))) if concurrency else wanted
    return limits.Room(free, min(ends, default=None))


def stand_in(monkeypatch):
    """Give the scheduler searches of a `Memory` in place of its SQL."""
    for module, search in [
        (scheduler, TriggerTracker),
        (scheduler, team_room),
        (turns, team_room),
        (picks, Causes),
        (starts, waiting),
    ]:
        monkeypatch.setattr(module, search.__name__, search)
    monkeypatch.setattr(picks, "obsolete", lambda *_: {})
    monkeypatch.setattr(ledger.logger, "disabled", True)


class Crash(Exception):
    pass


class Worker:
    """A process: its scheduler's session and writer, and the turns that it holds."""

    def __init__(self, world, names):
        progress = SimpleNamespace(erased_at=0)
        self.replica = SimpleNamespace(progress=progress, closed=False, view=lambda _: world.state)
        self.world, self.names, self.writer, self.acting = world, names, self, False
        self.restart()

    def restart(self):
        self.turns, self.scheduler = [], Scheduler(self, self.names, run=None, lease=LEASE)

    def view(self):
        return self.world.state

    def write(self, author, command):
        """Like the real writer, it decides again if a stream that it guards has moved."""
        world = self.world
        while True:
            world.mishap()
            seen = world.state
            proposal = command.rule(seen)
            if not proposal.drafts:
                return None
            world.mishap()
            guards = [*proposal.advances, *proposal.rests_on]
            if all(world.state.heads.get(each) == seen.heads.get(each) for each in guards):
                accepted = world.commit(author, proposal)
                world.mishap()
                return accepted

    def step(self):
        """Do one thing, and give the `NothingReady` if there was nothing to do."""
        self.acting = True
        try:
            if self.turns and self.world.chance.random() < 0.7:
                with suppress(LeaseLost):
                    self._handle(self.turns.pop(0))
                return None
            step = self.scheduler.next(starts.Load(len(self.turns)))
            if not isinstance(step, NothingReady):
                return self.turns.extend(step)
            return None if self.turns else step
        except Crash:
            return self.restart()
        finally:
            self.acting = False

    def _handle(self, turn):
        world, agent = self.world, self.world.agents[turn.author.agent]

        def write(rule, **request):
            self.scheduler.ledger.write(
                turn.author.agent, rule, turn.author.cause, id=turn.id, **request
            )

        if world.unlucky(0.15):
            write(endings.renew, lease=LEASE)
            self.turns.append(turn)
        elif any("poison" in event.data for event in turn.events) or world.unlucky(0.15):
            write(retries.fail, error="ValueError", traceback="")
        elif world.unlucky(0.05):
            write(endings.drop, reason="when")
        else:
            said = [{"for": event.id} for event in turn.events for _ in range(agent["copies"])]
            staged = Proposal([Draft(EventPublished(data=data), agent["says"]) for data in said])
            write(turns.acknowledge, stage=SimpleNamespace(proposal=lambda view: staged), cost=0)


class World:
    def __init__(self, seed):
        chance = self.chance = random.Random(seed)
        self.now, self.history, self.named = datetime(2030, 1, 1, tzinfo=UTC), [], {}
        self.state, self._steps = Memory(self), UNLUCKY_STEPS
        self.agents, self.concurrency = _cast(chance), chance.choice([None, 1, 2])
        policy = chance.choice(["rated", "first-in", "round-robin"])
        names = list(self.agents)
        self.workers = [Worker(self, names), Worker(self, names)]
        self.workers.append(Worker(self, chance.sample(names, 1)))
        for name, agent in self.agents.items():
            options = {key: agent[key] for key in agent.keys() - {"says", "copies"}}
            terms = _terms(self.concurrency, policy, name, *sorted(options.items()))
            self.workers[0].scheduler.declare(terms, from_now=False)
        self._to_come = [("jobs", {"poison": 1} if chance.random() < 0.15 else {}) for _ in "123"]
        self._to_come.insert(chance.randrange(4), ("ring0", {}))
        self._steps = 0

    def run(self):
        """Go on until nothing is left to do, which must be soon after the luck turns."""
        while self._steps < MOST_STEPS:
            self._steps += 1
            if self._to_come and self.chance.random() < 0.5:
                topic, data = self._to_come.pop()
                self.commit(Author("user"), Proposal([Draft(EventPublished(data=data), topic)]))
            worker = self.chance.choice(self.workers)
            if not (lull := worker.step()) or any(each.turns for each in self.workers):
                continue
            if waits := [wait for wait in (lull.seconds, lull.alarm) if wait is not None]:
                self.now += timedelta(seconds=min(waits))
            elif not self._to_come and worker is not self.workers[-1]:
                return self
        raise AssertionError("the team never came to rest")

    def commit(self, author, proposal):
        first = self.state.position + 1
        self.state = self.state.after(author, proposal)
        return SimpleNamespace(first=first, last=self.state.position)

    def unlucky(self, odds):
        return self._steps < UNLUCKY_STEPS and self.chance.random() < odds

    def mishap(self):
        if not self.unlucky(0.25):
            return
        roll = self.chance.random()
        if roll < 0.1:
            raise Crash
        if roll < 0.3:
            self.now += timedelta(seconds=self.chance.choice([1, LEASE / 2, LEASE]))
        elif others := [worker for worker in self.workers if not worker.acting]:
            self.chance.choice(others).step()


def _cast(chance):
    """An agent with honest work, and a ring of others that wake each other."""
    honest = {"on": "jobs", "says": "done", "copies": 1, "batch": chance.choice([1, 3])}
    honest |= {"cooldown": chance.choice([0, 5]), "max_failures": chance.choice([1, 5])}
    honest |= {"max_rate": chance.choice([None, 2]), "max_attempts": 2}
    size, copies = chance.choice([(2, 1), (3, 1), (2, 2)])
    limits = {"max_depth": 4 if copies == 1 else 9, "max_events": 5, "batch": chance.choice([1, 2])}
    ring = {
        f"link{n}": {"on": f"ring{n}", "says": f"ring{(n + 1) % size}", "copies": copies, **limits}
        for n in range(size)
    }
    return {"honest": honest, **ring}


@cache
def _terms(concurrency, policy, name, *options):
    team = Team("simulated", concurrency=concurrency, policy=policy)
    team.agent(name=name, **dict(options))(lambda wake: None)
    return team._agents[name].terms
