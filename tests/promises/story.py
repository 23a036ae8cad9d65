"""What happens on a golden board: every type of event, by the public verbs wherever they reach."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from support import forging
from support.specimens import populate

from blackboard import Board, Team
from blackboard.common.checkout import Checkout, working_in
from blackboard.features.agenda.model import webhooks
from blackboard.kernel.model import access
from blackboard.kernel.model.rules import Draft, Proposal
from blackboard.kernel.write.session import command
from blackboard.langgraph import BlackboardSaver, BlackboardStore
from blackboard.log.keys import Signer

KEEPER = "keeper"
"""An owner. Its key is the only one that is kept, and is all zeros."""
COLD = "/srv/cold"
"""The address of cold storage. `golden.cold_storage_in` says where its files really are."""
THREAD = {"configurable": {"thread_id": "chat", "checkpoint_ns": ""}}


class Clock:
    """Long ago, so that every lease has run out by the time that a test reads the board."""

    def __init__(self):
        self.now = datetime(2025, 1, 6, 9, tzinfo=UTC)

    def __call__(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def skip(self, seconds):
        self.now += timedelta(seconds=seconds)


def tell(folder, scratch):
    """Make the board in `folder`. It is a fork, moved into a board that held nothing."""
    clock = Clock()
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch(
                "blackboard.kernel.write.wiring.machine_time",
                lambda: int(clock().timestamp() * 1e6),
            )
        )
        stack.enter_context(working_in(scratch))  # outside git, so no path here is recorded
        with Board.open(scratch / "parent", agent="scout", create=True) as parent:
            parent.observe("origin", "Written before the fork")
            Board.open(folder, create=True).close()
            parent.fork(folder)
        board, boss, owner = (
            stack.enter_context(Board.open(folder, agent=name))
            for name in ("scout", "boss", "owner")
        )
        (work := scratch / "work").mkdir()
        populate(owner, "café", work)
        _memory(board, owner)
        _work(board, boss)
        _reactions(board, owner, clock)
        _calls(board, clock)
        _graph(board)
        _coding(board, boss, clock)
        _mirror(owner, scratch)
        _access(owner)
        _oddities(board)
        _trims(board, owner)


def repeatable(board):
    """A write whose retry may come after an upgrade."""
    return board.observe("retried", "Once", tags=["a"], data={"n": 1}, idempotency_key="once")


def _memory(board, owner):
    repeatable(board)
    old = board.observe("db.pool", "The pool holds 5", about="pool.size", value=5)
    new = board.observe(
        "db.pool",
        "The pool holds 10\tconnections\n池は十 🏊",
        about="pool.size",
        value=10,
        confidence=0.9,
        observed_at="2024-12-31T23:59:59.123456+01:00",
        valid_for="1h",
        supersedes=old,
    )
    doubt = board.observe("db.pool", "It holds 12", about="pool.size", value=12, contradicts=new)
    first = board.decide("db.engine", "Files", because=[doubt])
    board.decide("db.engine", "SQLite", supersedes=first, because=[new])
    board.state.put("counter", {"n": 2**53, "half": 0.5, "none": None}, expect=None)
    board.state.update("counter", lambda value: value | {"n": 1})
    owner.memory.budget("scout", max_count=1000)
    owner.memory.configure(corroborators=3)
    lesson = board.lessons.accept(board.lessons.add("Migrate first", paths=["db/*"]))
    with board.runs.start("Look around", name="r2") as run:
        board.runs.renew(run)
        run.board.recall("pool")
        assert run.board.lessons.relevant(path="db/a.sql").lessons == [lesson.id]


def _work(board, boss):
    first, second = board.tasks.add("Design"), board.tasks.add("Build")
    board.tasks.add("Paint", parent=second, depends_on=[first])
    board.tasks.depend(second, on=first)
    board.tasks.undepend(second, on=first)
    claim = board.tasks.claim(first)
    claim.renew()
    claim.release()
    board.tasks.claim(first)
    board.checkpoints.save("migration", objective="Move the data", state={"row": 7})
    boss.inbox.join("@leads")
    boss.inbox.acknowledge(board.inbox.send("@leads", "Please look"))
    boss.inbox.leave("@leads")


def _reactions(board, owner, clock):
    agenda = board.agenda
    agenda.retry(of="worker")
    assert agenda.next(team="crew") is None  # its breaker opens
    clock.skip(60)
    turn = agenda.next(team="crew")
    agenda.renew(turn)
    agenda.finish(turn, observe=[{"topic": "jobs.done", "text": "At the second try"}])

    agenda.subscribe("shipper", team="orders", join=["paid", "packed"], start="now")
    for topic in ("paid", "packed"):
        board.observe(topic, f"Order 7 is {topic}", about="order-7")
    type(agenda).next.give_back(agenda, agenda.next(team="orders"))  # as a cancellation does
    agenda.drop(agenda.next(team="orders"))

    agenda.subscribe("ticker", team="timers", every=60)
    clock.skip(61)
    agenda.finish(agenda.next(team="timers"))
    agenda.unsubscribe("ticker")

    # The verb would add the topic of its breaker.
    _write(owner, access.AccessGranted(name="narrow", roles=["writer"], topics=["narrow.>"]))
    _admit(owner, "narrow")
    agenda.subscribe("narrow", team="narrow", on="paid", max_attempts=1, max_failures=1)
    agenda.fail(agenda.next(team="narrow"))
    agenda.next(team="narrow")

    agenda.subscribe("idle", team="idle", on="nothing")
    with mock.patch("blackboard.features.agenda.verbs.housekeeping.FAR_BEHIND", 10):
        agenda.next(team="idle")

    team = Team("bidders")
    team.agent(name="bidder", on="packed", bid=lambda event: 2.5)(lambda wake: None)
    team.agent(name="closer", on_quiet=True)(lambda wake: None)
    team.run(board, until_idle=True)


def _calls(board, clock):
    board.quotas.define("model", rate=100, per="1m", budget=50, concurrency=1)
    team = Team("desk", version="1", lease=0.1)

    @team.agent(on="ticket", partition_by="data.id", concurrency=2, max_attempts=1)
    def clerk(wake):
        wake.step("ask", lambda: wake.spend(2) or {"level": 1}, quota="model")
        assert wake.partition != "bad"
        wake.sleep("rest", 0)
        wake.request("price", "ask.price", {}, timeout="1h")
        wake.wait_for("review", "review", where={"data.id": wake.partition}, timeout="1d")
        wake.publish("ticket.half", {"id": wake.partition})

    @team.agent(on="ask.price", concurrency=1)
    def pricer(wake):
        time.sleep(0.1)  # so that its worker renews its lease
        wake.reply({"price": 12})

    halves = {"join": ["ticket.half", "ticket.other"], "join_by": "data.id", "join_timeout": "1h"}
    team.agent(name="merger", **halves)(lambda wake: None)
    team.agent(name="nightly", cron="0 3 * * *", tz="Europe/Paris")(lambda wake: None)
    team.agent(name="ear", types="approval.expired")(lambda wake: None)
    board.decide("desk.hours", "Nine to five", approver="boss", expires_in="1h")
    tickets = [board.publish("ticket", {"id": id}) for id in ("good", "bad", "gone", "slow")]
    team.run(board, until_idle=True)
    board.publish("review", {"id": "good"})
    board.chains.cancel(tickets[2], reason="Withdrawn")
    board.agenda.drop(board.agenda.parked("clerk")[0])
    for seconds in (0, 23 * 3600):  # the last ticket is left waiting
        clock.skip(seconds)
        team.run(board, until_idle=True)


def _graph(board):
    saver = BlackboardSaver(board)
    versions = {"messages": saver.get_next_version(None, None)}
    checkpoint = {
        "v": 4,
        "id": "1efcc0de-0000-6000-8000-000000000001",
        "ts": "2025-01-06T09:00:00+00:00",
        "channel_values": {"messages": ["Hello", {"n": 1}]},
        "channel_versions": versions,
        "versions_seen": {},
    }
    saved = saver.put(THREAD, checkpoint, {"source": "loop", "step": 1}, versions)
    saver.put_writes(saved, [("messages", ["Next"])], "node")
    BlackboardStore(board).put(("users", "ann"), "likes", {"drink": "tea"})
    BlackboardStore(board).put(("sessions",), "ann", {"page": 3}, ttl=60)


def _checked_out(branch, digit):
    place = Checkout(Path("/project"), branch, digit * 40)
    return mock.patch("blackboard.kernel.write.places.checkout", lambda: place)


def _coding(board, boss, clock):
    """A conversation in a checkout: reservations, a message, dated tasks, evidence and a turn."""
    board.reservations.add("src/", lease=1)
    clock.skip(2)  # it lapses, and the next displaces it
    with _checked_out("main", "a"):
        run = board.runs.start("Fix the login", name="r3")
    own = run.board
    own.reservations.add(["src/login.py", "*.sql"], reason="Fixing it")
    own.reservations.add(["src/login.py", "*.sql"], lease="1h", reason="Still fixing it")
    own.reservations.release(own.reservations.add("docs/"))
    boss.inbox.send("scout/r3", "Leave the schema alone")
    own.tasks.add("Renew the certificate", not_before="2100-01-01T00:00Z", due="2100-02-01T00:00Z")
    own.tasks.add("Announce it", due="1h")
    task = own.tasks.add("Fix the login", not_before=1, due="1d")
    clock.skip(2)
    own.news()
    evidence = ["https://example.com/pull/7", "b" * 40, "./src/login.py:42"]
    own.decide("login.sessions", "Cookies", because=evidence)
    own.turns.record("Fix the login", outcome="It works", files=["src/login.py"])
    with _checked_out("fix", "b"):
        own.tasks.claim(task).done("Fixed", evidence=evidence)
        run.end()


def _mirror(owner, scratch):
    """Records that come from the repository, one of them reworded and one in a clash."""
    folder = scratch / "memory"
    with Board.open(scratch / "clone", agent="teammate", create=True) as clone:
        clone.lessons.add("Never push to main", by_person=True)
        clone.decide("ci.host", "Our own", reason="It is cheap", rejected=["Hosted"])
        clone.decide("db.engine", "Postgres")
        clone.memory.pin(clone.observe("ops", "Deploys are on Friday"))
        clone.mirror(f"{folder}/")
    owner.mirror(f"{folder}/")
    [rule] = (each for each in folder.glob("*.md") if "Never push" in each.read_text())
    rule.write_text(rule.read_text().replace("Never push to", "Never force a push to"))
    owner.mirror()


def _access(owner):
    [hook] = owner.webhooks.list()
    _admit(owner, hook.subscription)
    with Board.open(owner.location, agent=hook.subscription) as receiver:
        receiver._session.write(command("webhooks.disable", webhooks.disable, None, id=hook.id))
    owner.webhooks.redeliver(hook)
    owner.webhooks.remove(hook)
    owner.access.grant(KEEPER, roles=["owner"], topics=[">"])
    owner.access.admit(KEEPER, Signer(bytes(32)).public_key)
    owner.access.revoke("narrow")
    owner.access.close()
    owner.access.open()
    _write(owner, access.ReaderRequired(min_reader=1))


def _admit(owner, name):
    signer = owner._session.writer.keyring.signer(owner.status().id, name)
    owner.access.admit(name, signer.public_key)


def _write(owner, payload):
    proposal = Proposal([Draft(payload)], advances=[access.ACCESS_STREAM])
    owner._session.write(command(payload.TYPE, lambda _: proposal, None))


def _oddities(board):
    """A blob, under a lower limit so that the board stays small; and a commit that is set aside."""
    with mock.patch.object(forging.log_of(board), "max_bytes", 2000):
        board.results.put("".join(f"line {number}\n" for number in range(300)), tool="seq")
    assert not forging.append(board, forging.event(), signer=Signer())


def _trims(board, owner):
    """Two trims. After each, the limits of chains that began before it are counted `anew`."""
    agenda = board.agenda
    agenda.subscribe("pairer", team="pairs", on="pair", batch=2)
    for name in ("ping", "pong"):
        agenda.subscribe(name, team="rally", on="ball", max_events=2)
    for _ in range(2):
        for half in ("left", "right"):
            board.publish("pair", {"half": half})
            board.state.update("halves", lambda count: count + 1, default=0)
        ball = board.publish("ball", {})
        while turn := agenda.next(team="rally"):
            agenda.finish(turn, publish=[{"topic": "ball", "data": {}}])
        assert owner.trim(owner.head() + 1, to=COLD).moved
        agenda.finish(agenda.next(team="pairs"))
        [breaker] = [each for each in board.breakers.list() if each.chain == ball.id]
        board.breakers.reset(breaker)
    board.observe("end", "The last word")
