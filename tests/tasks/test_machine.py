"""Tasks, checkpoints and gates, checked after every move against a model of plain lists."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from blackboard import BlackboardError, Board, Conflict, Denied, LeaseLost

START = datetime(2030, 1, 1, tzinfo=UTC)
TERM = 3600
"""Seconds that a lease or a request lasts: only a fake clock gets to the end of one."""
AWAITING = "awaiting_approval"
WORKERS = st.sampled_from(["ann", "bob"])
PICK = st.integers(0, 11)
OFTEN = st.sampled_from([True, True, False])


@dataclass(eq=False)
class Job:
    id: str
    priority: int
    gated: bool
    needs: list
    children: list = field(default_factory=list)
    status: str = "open"
    claim: object = None
    holder: str | None = None
    steps: dict = field(default_factory=dict)
    ends: float = 0

    @property
    def blocked(self):
        return any(job.status != "done" for job in self.needs) or any(
            job.status not in ("done", "cancelled") for job in self.children
        )

    def reaches(self, other):
        return self is other or any(job.reaches(other) for job in self.needs + self.children)

    def become(self, status):
        self.status, self.claim, self.holder = status, None, None


@dataclass(eq=False)
class Request:
    id: str
    requester: str
    ends: float
    job: Job | None = None
    decision: str | None = None
    replaces: str | None = None
    status: str = "pending"


def pick(items, n):
    """Counted from the newest, which is the likeliest to be live."""
    return items[-1 - n % len(items)]


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.now, self.timed = 0, not location.startswith("nats:")
        clock = (lambda: START + timedelta(seconds=self.now)) if self.timed else None
        self.stack = ExitStack()
        self.boards = {
            name: self.stack.enter_context(
                Board.open(location, agent=name, create=True, clock=clock)
            )
            for name in ("lead", "ann", "bob")
        }
        self.lead = self.boards["lead"]
        self.jobs, self.claims, self.requests, self.in_force = [], [], [], None
        self.saved, self.heads = {}, {}

    def teardown(self):
        with self.stack:
            assert self.lead.verify().problems == []

    def attempt(self, refusal, call):
        """Give the call's result; or, if the model expects a refusal, see that nothing is left."""
        if not refusal:
            return call()
        head = self.lead.head()
        with pytest.raises(BlackboardError) as raised:
            call()
        assert isinstance(raised.value, refusal)
        assert isinstance(raised.value, LeaseLost) == (refusal is LeaseLost)
        assert self.lead.head() == head
        return None

    def ready(self):
        free = [job for job in self.jobs if job.status == "open" and not job.blocked]
        return sorted(free, key=lambda job: -job.priority)

    def some_claim(self, n, live):
        """A job, a claim that was once on it, and the refusal that the claim has earned."""
        current = [(job, job.claim) for job in self.jobs if job.claim]
        job, claim = pick((live and current) or self.claims, n)
        return job, claim, None if job.claim is claim else LeaseLost

    def hold(self, job, who, claim):
        assert claim.task.id == job.id
        job.status, job.claim, job.holder, job.ends = "claimed", claim, who, self.now + TERM
        self.claims.append((job, claim))

    @initialize()
    def begin(self):
        for board in self.boards.values():
            board.observe("team", "Present")
        for gated in (False, True, True):
            self.add(0, gated, [], None)
        self.claim_next("ann")
        self.claim_next("bob")
        self.done(0, live=True)
        self.decide("ann", gated=True, informed=True)
        self.claim_next("bob")

    @rule(
        priority=st.integers(0, 2),
        gated=st.booleans(),
        needs=st.lists(PICK, max_size=2),
        parent=st.none() | PICK,
    )
    def add(self, priority, gated, needs, parent):
        needs = list(dict.fromkeys(pick(self.jobs, n) for n in needs))
        whole = None if parent is None else pick(self.jobs, parent)
        refused = whole and (whole.status == "done" or any(job.reaches(whole) for job in needs))
        options = {"approver": "lead", "expires_in": TERM} if gated else {}
        options |= {"depends_on": [job.id for job in needs], "parent": whole and whole.id}
        if task := self.attempt(
            Conflict if refused else None,
            lambda: self.lead.tasks.add("Work", priority=priority, **options),
        ):
            self.jobs.append(Job(task.id, priority, gated, needs))
            if whole:
                whole.children.append(self.jobs[-1])

    @rule(n=PICK, m=PICK)
    def link_or_unlink(self, n, m):
        job, other, tasks = pick(self.jobs, n), pick(self.jobs, m), self.lead.tasks
        if other in job.needs:
            tasks.undepend(job.id, on=[other.id])
            job.needs.remove(other)
            return
        refusal = Conflict if job.status == "done" or other.reaches(job) else None
        if self.attempt(refusal, lambda: tasks.depend(job.id, on=[other.id])):
            job.needs.append(other)

    @rule(n=PICK, who=WORKERS, takeover=st.booleans())
    def claim(self, n, who, takeover):
        job, tasks = pick(self.jobs, n), self.boards[who].tasks
        takeover = takeover and job.status == "claimed"
        refusal = None if takeover or job in self.ready() else Conflict
        if claim := self.attempt(
            refusal, lambda: tasks.claim(job.id, lease=TERM, takeover=takeover)
        ):
            self.hold(job, who, claim)

    @rule(who=WORKERS)
    def claim_next(self, who):
        claim, ready = self.boards[who].tasks.claim_next(lease=TERM), self.ready()
        assert bool(claim) == bool(ready)
        if claim:
            self.hold(ready[0], who, claim)

    @rule(n=PICK, live=OFTEN)
    def done(self, n, live):
        job, claim, lost = self.some_claim(n, live)
        refusal = lost or (Conflict if job.blocked else None)
        if task := self.attempt(refusal, lambda: claim.done("Finished")):
            if job.gated:
                self.requests.append(Request(task.approval, job.holder, self.now + TERM, job))
            job.become(AWAITING if job.gated else "done")

    @rule(n=PICK, live=OFTEN, how=st.sampled_from(["renew", "release", "retry", "fail"]))
    def renew_or_give_up(self, n, live, how):
        job, claim, lost = self.some_claim(n, live)
        call = getattr(claim, how) if how in ("renew", "release") else None
        if self.attempt(lost, call or (lambda: claim.fail("No", retry=how == "retry"))):
            if how == "renew":
                job.ends = self.now + TERM
            else:
                job.become("failed" if how == "fail" else "open")

    @rule(n=PICK, live=OFTEN, name=st.sampled_from("ab"))
    def step(self, n, live, name):
        job, claim, lost = self.some_claim(n, live)
        fresh = self.lead.head()
        if result := self.attempt(lost, lambda: claim.step(name, lambda: fresh)):
            assert result == job.steps.setdefault(name, fresh)

    @rule(n=PICK, how=st.sampled_from(["cancel", "retry", "reopen"]))
    def close_or_open(self, n, how):
        job = pick(self.jobs, n)
        allowed = {
            "cancel": ("open", "claimed", AWAITING, "failed"),
            "retry": ("failed",),
            "reopen": ("done", "failed", "cancelled"),
        }
        refusal = None if job.status in allowed[how] else Conflict
        if self.attempt(refusal, lambda: getattr(self.lead.tasks, how)(job.id)):
            job.become("cancelled" if how == "cancel" else "open")
            if how == "reopen":
                job.steps.clear()
            for request in self.requests:
                if request.job is job and request.status == "pending":
                    request.status = "withdrawn"

    @rule(n=st.none() | PICK, live=OFTEN, after=st.lists(PICK, max_size=2), branch=st.booleans())
    def save(self, n, live, after, branch):
        job, claim, lost = (None, None, None) if n is None else self.some_claim(n, live)
        work = job.id if job else "plan"
        board = self.boards[claim.task.holder or "ann"] if claim else self.lead
        saved, heads = self.saved.setdefault(work, []), self.heads.setdefault(work, [])
        parents = list(dict.fromkeys(pick(saved, m) for m in after if saved))
        stale = heads and not branch and not (parents and set(parents) <= set(heads))
        if checkpoint := self.attempt(
            lost or (Conflict if stale else None),
            lambda: board.checkpoints.save(claim or work, supersedes=parents, branch=branch),
        ):
            saved.append(checkpoint.id)
            self.heads[work] = [checkpoint.id, *(id for id in heads if id not in parents)]

    @rule(who=WORKERS, gated=OFTEN, informed=OFTEN)
    def decide(self, who, gated, informed):
        replaces = self.in_force if informed else None
        gate = {"approver": "lead", "expires_in": TERM} if gated else {}
        decision = self.attempt(
            None if replaces == self.in_force else Conflict,
            lambda: self.boards[who].decide("plan", "Go", reason="So", supersedes=replaces, **gate),
        )
        if decision and gated:
            ends = self.now + TERM
            self.requests.append(Request(decision.approval, who, ends, None, decision.id, replaces))
        elif decision:
            self.in_force = decision.id

    @rule(n=PICK, entitled=OFTEN, how=st.sampled_from(["approve", "approve", "reject", "withdraw"]))
    def settle(self, n, entitled, how):
        request = pick(self.requests, n)
        job, who = request.job, request.requester if entitled == (how == "withdraw") else "lead"
        overtaken = job.blocked if job else request.replaces != self.in_force
        late = request.status != "pending" or (how == "approve" and overtaken)
        refusal = Denied if not entitled else Conflict if late else None
        verb = getattr(self.boards[who].approvals, how)
        if self.attempt(refusal, lambda: verb(request.id, reason="I have looked")):
            request.status = {"approve": "approved", "reject": "rejected"}.get(how, "withdrawn")
            if job:
                job.become("done" if how == "approve" else "open")
            elif how == "approve":
                self.in_force = request.decision

    @precondition(lambda self: self.timed)
    @rule(seconds=st.sampled_from([1, TERM // 2, TERM - 1, TERM]))
    def wait(self, seconds):
        self.now += seconds
        for job in self.jobs:
            if job.status == "claimed" and job.ends <= self.now:
                job.become("open")
        for request in self.requests:
            if request.status == "pending" and request.ends <= self.now:
                request.status = "expired"
                if request.job:
                    request.job.become("open")

    @invariant()
    def the_board_shows_what_the_model_holds(self):
        board = self.lead
        assert [(task.id, task.status, task.holder) for task in board.tasks.list()] == [
            (job.id, job.status, job.holder) for job in self.jobs
        ]
        assert [task.id for task in board.tasks.ready()] == [job.id for job in self.ready()]
        assert [(each.id, each.status) for each in board.approvals.list()] == [
            (request.id, request.status) for request in self.requests
        ]
        assert [each.id for each in board.decisions()] == [self.in_force] * bool(self.in_force)
        for work, saved in self.saved.items():
            assert [each.id for each in board.checkpoints.history(work)] == saved
            assert [each.id for each in board.checkpoints.heads(work)] == self.heads[work]


@pytest.mark.parametrize("scale", [1, pytest.param(15, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:The step")
def test_the_board_agrees_with_a_plain_model(location, scale):
    numbers = count()
    examples = scale * (5 if location.startswith("nats:") else 20)
    if location.startswith("http"):  # each check is a dozen requests, and each board stays open
        examples = 2 if scale == 1 else 8
    run_state_machine_as_test(
        lambda: Machine(f"{location}-{next(numbers)}"),
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
