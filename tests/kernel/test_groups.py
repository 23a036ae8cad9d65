"""Group commit: writers in one process share a sync and a fold."""

import asyncio
import gc
import sqlite3
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support.loops import PATIENCE_SECONDS, on_a_loop
from support.processes import outputs, processes

from blackboard import Board, Conflict, Denied, Invalid, Observation, Unavailable
from blackboard.features.access.verbs.token_limits import board_for
from blackboard.features.access.verbs.tokens import Token
from blackboard.features.observations import model as observations
from blackboard.features.state import model as state
from blackboard.features.topics.model.schemas import define
from blackboard.kernel.index.tables import Tables
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write import attempts, commit_group, pool
from blackboard.kernel.write.commit_queue import queue_of
from blackboard.kernel.write.session import command
from blackboard.log.contract import FREE_LANE, Stale
from blackboard.log.frames import Commit


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(commit_group, "MAX_SECONDS", PATIENCE_SECONDS)


@pytest.fixture
def board(board):
    board.observe("joined", "x")
    return board


@pytest.fixture
def rival(board, location, tmp_path, monkeypatch):
    """The board on another host, which shares neither the index nor its lock."""
    with monkeypatch.context() as patched:
        patched.setattr("blackboard.kernel.index.host.derived_folder", lambda _: tmp_path / "rival")
        opened = Board.open(location, agent="rival")
    with opened:
        opened.observe("joined", "x")
        board.head()
        yield opened


@pytest.fixture
def batches(board, monkeypatch):
    """How many entries each call of the log's `append_all` was given."""
    log, sizes = log_of(board), []
    append_all = log.append_all
    monkeypatch.setattr(log, "append_all", lambda all: sizes.append(len(all)) or append_all(all))
    return sizes


def log_of(board):
    return board._session.replica.log


def observing(text="x", key=None, topic="a", **more):
    item = {"topic": topic, "text": text, **more}
    return command("observe", observations.observe, key, blind=True, items=[item])


def putting(name, expect=0, **options):
    return command("state.put", state.put, None, name=name, value=1, expect=expect, **options)


def counting(name, runs=None, **options):
    def rule(view):
        if runs is not None:
            runs.append(name)
        now = view.occupant(state.StateValue, name)
        return state.put(view, name=name, value=1, expect=now.version if now else 0)

    return command("count", rule, None, **options)


def submit(board, asked):
    return board._session.writer.submit(board._session.author, asked)


@contextmanager
def held(board):
    """What is queued meanwhile is all there when the next group is made."""
    with board._session.replica._lock:
        yield


def together(board, *commands):
    """Each command's result, or its error."""
    with held(board):
        futures = [submit(board, each) for each in commands]
    return [each.exception(PATIENCE_SECONDS) or each.result() for each in futures]


def before_the_next_append(board, monkeypatch, act):
    log = log_of(board)
    append_all = log.append_all

    def overtaken(appends):
        monkeypatch.setattr(log, "append_all", append_all)
        act()
        return append_all(appends)

    monkeypatch.setattr(log, "append_all", overtaken)


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def queued(board):
    queue = queue_of(board._session.replica)
    return len(queue._arrivals) + len(queue._backlog.untried)


def assert_sound(board, set_aside=0):
    assert board.verify().ok
    assert board._session.view().query("SELECT count(*) FROM set_aside") == [(set_aside,)]


def test_a_lone_writer_uses_its_own_thread(board):
    seen = []
    board._session.write(
        command("look", lambda _: seen.append(threading.get_ident()) or Proposal(), None)
    )
    assert seen == [threading.get_ident()]


def test_threads_share_one_append_and_one_fold(board, batches, monkeypatch):
    folds, atomically = [], Tables.atomically
    monkeypatch.setattr(Tables, "atomically", lambda *args: folds.append(1) or atomically(*args))
    with ThreadPoolExecutor(20) as threads, held(board):
        futures = [threads.submit(board.observe, "a", "first")]
        until(lambda: attempts.writing(board._session.replica))
        futures += [threads.submit(board.observe, "a", str(n)) for n in range(19)]
        until(lambda: queued(board) == 19)
    made = [each.result() for each in futures]
    assert (max(batches), len(folds)) == (19, 2)
    assert [each.text for each in made] == ["first", *map(str, range(19))]
    assert made == [board.get(each.id) for each in made]
    assert_sound(board)


def test_a_group_is_one_transaction_of_the_embedded_log(tmp_path):
    with Board.open(tmp_path, create=True) as board:
        board.observe("joined", "x")
        statements = []
        log_of(board)._writer.set_trace_callback(statements.append)
        together(board, *(observing() for _ in range(30)), putting("a"), putting("b"))
        assert statements.count("COMMIT") == 1


@on_a_loop
async def test_coroutines_share_a_group_and_hold_no_thread(board, batches):
    threads = threading.active_count()
    with held(board):
        calls = [board.observe.aio("a", str(n)) for n in range(50)]
        calls += [board.publish.aio("b", {"n": n}) for n in range(50)]
        gathered = asyncio.gather(*calls)
        await asyncio.sleep(0)
        assert threading.active_count() <= threads + 1
    made = await gathered
    assert batches == [100]
    assert made == [board.get(each.id) for each in made]
    first = await board.observe.aio("a", "once", idempotency_key="k")
    assert await board.observe.aio("a", "once", idempotency_key="k") == first
    with pytest.raises(Denied, match="read-only"):
        await board.at(1).observe.aio("a", "late")


def test_each_record_comes_from_the_fold(board, monkeypatch):
    board.state.put("n", 0)
    seen, put = together(board, observing("seen", valid_for=60.0), putting("n", 1))
    with monkeypatch.context() as patched:
        patched.setattr(Tables, "query", None)
        made = board._session.made(Observation, seen), board._session.made(state.StateValue, put)
    assert made == (board.get(made[0].id), board.state.get("n"))


def test_groups_are_bounded(board, batches, monkeypatch):
    together(board, *(observing() for _ in range(300)))
    assert batches == [128, 128, 44]
    batches.clear()
    monkeypatch.setattr(commit_group, "MAX_BYTES", 25_000)
    together(board, *(observing("x" * 10_000) for _ in range(6)))
    assert batches == [3, 3]


def test_a_refusal_fails_only_its_own_command(board, batches):
    class PutDown(BaseException):
        pass

    def put_down(_):
        raise PutDown

    board.topics.define("strict", {"required": ["x"]})
    batches.clear()
    too_many = [{"topic": "a", "text": "x", "about": "y" * 400}] * 2500
    first, *failed, nothing, large, last = together(
        board,
        observing(),
        putting("absent", expect=3),
        observing(topic="strict"),
        command("many", observations.observe, None, items=too_many),
        command("put down", put_down, None),
        command("nothing", lambda _: Proposal(), None),
        observing(data={"bulk": "x" * 1_200_000}),
        observing(),
    )
    assert [*map(isinstance, failed, (Conflict, Invalid, Invalid, PutDown))] == [True] * 4
    assert (nothing, batches, last.first) == (None, [3], first.first + 2)
    assert len(board.get(board._session.made(Observation, large).id).data["bulk"]) == 1_200_000
    assert_sound(board)


def test_one_commit_in_a_group_advances_a_stream(board, batches):
    won, lost, other = together(board, putting("n"), putting("n"), putting("other"))
    assert isinstance(lost, Conflict)
    assert (batches, other.first) == ([2], won.first + 1)
    assert_sound(board)


def test_a_command_that_reads_an_advanced_stream_sees_the_change(board):
    defining = command(
        "define", define, None, topic="a", schema={"required": ["x"]}, description=""
    )
    _, refused, allowed = together(board, defining, observing(), observing(data={"x": 1}))
    assert isinstance(refused, Invalid)
    assert allowed.first == board.head()
    assert_sound(board)


def test_an_erasure_covers_what_was_queued_just_before_it(board):
    task = board.tasks.add("Task")
    with ThreadPoolExecutor() as threads, held(board):
        submit(board, observing())
        threads.submit(board.tasks.update, task, metadata={"password": "SECRET"})
        until(lambda: queued(board) == 2)
        threads.submit(board.erase, task, reason="Leaked")
        until(lambda: queued(board) == 3)
    [updated] = board.events(types="task.updated")
    assert (updated.erased, "SECRET" in repr(updated)) == (True, False)


def test_full_contention_runs_each_rule_twice_at_most(board):
    runs = []
    done = together(board, *(counting("n", runs) for _ in range(200)))
    assert [each.first for each in done] == sorted(each.first for each in done)
    assert (board.state.get("n").version, len(runs) <= 400) == (200, True)
    assert_sound(board)


def test_contention_for_a_stream_that_keeps_changing_is_not_quadratic(board):
    runs = []

    def take_the_next(view):
        runs.append(1)
        return state.put(view, name=f"n{view.position}", value=1, expect=0)

    together(board, *(command("take", take_the_next, None) for _ in range(100)))
    assert (len(board.state.list(limit=200)), len(runs) <= 300) == (100, True)


def test_equal_requests_that_compete_take_turns_without_running_their_rule(board):
    runs = []

    def take_the_next(view, lease):
        runs.append(lease)
        return state.put(view, name=f"n{view.position}", value=1, expect=0)

    together(board, *(command("take", take_the_next, None, lease=1) for _ in range(50)))
    assert (len(board.state.list(limit=200)), len(runs)) == (50, 51)


def test_many_threads_lose_no_update_and_share_no_task(board):
    for number in range(32):
        board.tasks.add(f"Task {number}")

    def work(_):
        board.state.update("n", lambda n: n + 1, default=0)
        return board.tasks.claim_next().task.id

    with ThreadPoolExecutor(32) as threads:
        assert len({*threads.map(work, range(32))}) == 32
    assert board.state.get("n").value == 32
    assert_sound(board)


def test_a_key_that_is_twice_in_a_group_counts_once(board):
    first, repeat, misuse = together(board, *(observing(text, "k") for text in "aab"))
    assert (repeat, board.head()) == (first, first.last)
    assert isinstance(misuse, Conflict)
    assert_sound(board)


@pytest.mark.parametrize("key", ["k", "k\0é", '"k"\\'])
def test_a_key_that_lands_from_elsewhere_meanwhile_counts_once(board, monkeypatch, key):
    log = log_of(board)
    append_all = log.append_all

    def early_copy(appends):
        monkeypatch.undo()
        log.append(appends[0].data)
        board._session.replica.catch_up()
        return append_all(appends)

    monkeypatch.setattr(log, "append_all", early_copy)
    keyed, plain = together(board, observing("keyed", key), observing("plain"))
    assert (keyed.first + 1, board.head()) == (plain.first, plain.first)
    assert_sound(board, set_aside=1)


def test_a_group_that_is_sent_twice_counts_once(board, monkeypatch):
    log, head = log_of(board), board.head()
    append_all = log.append_all
    monkeypatch.setattr(log, "append_all", lambda all: (append_all(all), append_all(all))[1])
    done = together(board, observing(), observing(), putting("n"))
    assert [each.first for each in done] == [head + 1, head + 2, board.head()]
    assert_sound(board, set_aside=2)


def test_new_authors_join_on_the_way(board):
    session = board._session
    with held(board):
        futures = [session.writer.submit(attempts.Author(a), observing(a)) for a in "abab"]
    assert [session.made(Observation, each.result()).agent for each in futures] == [*"abab"]
    assert_sound(board)


def test_own_commits_among_another_hosts_are_not_verified(board, rival, monkeypatch):
    log, verified, is_authentic = log_of(board), [], Commit.is_authentic
    append_all = log.append_all

    def interleaved(appends):
        first = append_all(appends[:2])
        rival.observe("a", "between")
        monkeypatch.setattr(
            Commit, "is_authentic", lambda c: verified.append(c.envelope.author) or is_authentic(c)
        )
        return first + append_all(appends[2:])

    monkeypatch.setattr(log, "append_all", interleaved)
    done = together(board, *(observing(text) for text in "1234"))
    assert verified == ["rival"]
    assert [each.text for each in board.events("a")] == ["1", "2", "between", "3", "4"]
    assert [board._session.made(Observation, each).text for each in done] == [*"1234"]
    assert rival.status().digest == board.status().digest


@pytest.mark.parametrize("uncontended", [False, True])
def test_a_lost_race_goes_round_again(board, rival, monkeypatch, uncontended):
    before_the_next_append(board, monkeypatch, lambda: rival.state.put("n", 0))
    counted, seen = together(board, counting("n", uncontended=uncontended), observing())
    assert (board.state.get("n").version, counted.first) == (2, seen.first + 1)
    assert (
        next(log_of(board).read(counted.sequence - 1, counted.sequence)).lane == FREE_LANE
    ) is uncontended
    assert rival.state.put("n", 2, expect=2).version == 3
    assert_sound(board, set_aside=uncontended)


def test_an_index_that_has_lost_an_uncontended_stream_is_mended(board):
    board._session.write(counting("n", uncontended=True))
    with closing(sqlite3.connect(board._session.replica.tables.path)) as index, index:
        index.execute("DELETE FROM streams WHERE name = 'state:n'")
    board._session.write(counting("n", uncontended=True))
    assert (board.state.get("n").version, board._session.replica.repairs) == (2, 1)
    assert_sound(board)


def test_losing_for_too_long_is_an_error(board, monkeypatch):
    monkeypatch.setattr(attempts, "CONTENTION_SECONDS", 0.05)
    monkeypatch.setattr(log_of(board), "append_all", lambda all: [Stale() for _ in all])
    for error in together(board, putting("a"), putting("b")):
        assert "kept getting in first" in error.message


@pytest.mark.parametrize("step", ["head", "append_all"])
def test_each_waiter_gets_its_own_copy_of_a_shared_error(board, monkeypatch, step):
    calls = []

    def fail(*_):
        calls.append(step)
        raise Unavailable("The log is away.", "Wait.")

    with monkeypatch.context() as patched:
        patched.setattr(log_of(board), step, fail)
        errors = together(board, *(putting(name) for name in "abc"))
    assert [(type(each), str(each)) for each in errors] == [
        (Unavailable, "The log is away. Wait.")
    ] * 3
    assert (len({*map(id, errors)}), calls) == (3, [step])
    assert together(board, putting("a"))[0].first == board.head()


@pytest.mark.parametrize("when", ["deciding", "folding"])
def test_a_damaged_index_is_mended_and_nothing_is_written_twice(board, monkeypatch, when):
    def damage():
        with closing(sqlite3.connect(board._session.replica.tables.path)) as index, index:
            index.execute("UPDATE versions SET checksum = 0 WHERE kind = 'state'")
        board._session.replica.fold.memo.clear()  # or the fold would not meet the damage

    head = board.state.put("n", 0).position
    if when == "deciding":
        damage()
    else:
        before_the_next_append(board, monkeypatch, damage)
    done = together(board, observing(), counting("n"), counting("n"), observing())
    assert sorted(each.first for each in done) == [*range(head + 1, head + 5)]
    assert (board.state.get("n").version, board._session.replica.repairs) == (3, 1)
    assert_sound(board)


def test_closing_the_board_fails_what_is_queued(board):
    with held(board):
        futures = [submit(board, each) for each in (observing(), putting("a"))]
        board.close()
    for future in (*futures, submit(board, observing())):
        with pytest.raises(Invalid, match="closed"):
            future.result(PATIENCE_SECONDS)


def test_a_board_that_has_had_groups_can_be_dropped(location):
    board = Board.open(location, create=True)
    together(board, observing(), observing())
    replica, log = weakref.ref(board._session.replica), log_of(board)
    del board
    until(lambda: gc.collect() >= 0 and replica() is None)
    log.close()


def test_a_cancelled_write_is_not_made(board):
    with held(board):
        cancelled, kept = submit(board, observing("cancelled")), submit(board, observing("kept"))
        assert cancelled.cancel()
    kept.result(PATIENCE_SECONDS)
    assert [each.text for each in board.events("a")] == ["kept"]


def test_a_done_callback_may_write_and_may_fail(board):
    later, finished = [], threading.Event()

    def go_on(_):
        later.append(submit(board, observing("submitted")))
        board.observe("a", "written")
        finished.set()
        raise SystemExit

    with held(board):
        submit(board, observing("first")).add_done_callback(go_on)
    assert finished.wait(PATIENCE_SECONDS)
    later[0].result(PATIENCE_SECONDS)
    assert [each.text for each in board.events("a")] == ["first", "written", "submitted"]


def test_without_a_thread_to_spare_the_caller_drains_the_queue(board, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(pool.Thread, "start", refuse)
    assert submit(board, observing()).result(0).first == board.head()


def test_a_tokens_limits_hold_for_queued_writes(board):
    def limited(read_only=False, topics=()):
        token = Token(id="t", agent="tester", read_only=read_only, topics=topics, created_at=0)
        return board_for(board, token, None)

    for bearer in (limited(read_only=True), limited(topics=["b.>"])):
        assert isinstance(submit(bearer, observing()).exception(PATIENCE_SECONDS), Denied)
    assert submit(limited(topics=["a"]), observing()).result(PATIENCE_SECONDS)


QUEUEING = """
        import os, threading, time
        from blackboard.features.observations.model import observe
        from blackboard.kernel.write.session import command
        board = Board.open(location, agent="tester")
        session = board._session
        def submit(text):
            items = [{"topic": "a", "text": text}]
            return session.writer.submit(session.author, command("o", observe, None, items=items))
"""


def texts_after(code, board, location, **options):
    with processes(QUEUEING + code, location, **options) as started:
        [said] = outputs(started)
    return said, [each.text for each in board.events("a")]


def test_an_exit_waits_for_what_is_queued(board, location):
    code = """
        for number in range(300):
            submit(str(number))
    """
    assert texts_after(code, board, location, cold=True) == ([], [*map(str, range(300))])


def test_an_interrupted_waiter_withdraws_its_write(board, location):
    code = """
        import signal
        from blackboard.kernel.write.commit_queue import queue_of
        queue = queue_of(session.replica)
        def interrupt():
            while len(queue._arrivals) + len(queue._backlog.untried) < 2:
                time.sleep(0.005)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with session.replica._lock:
            submit("before")
            try:
                threading.Thread(target=interrupt).start()
                board.observe("a", "interrupted")
            except KeyboardInterrupt:
                say("interrupted")
        board.observe("a", "after")
    """
    assert texts_after(code, board, location) == (["interrupted"], ["before", "after"])


def test_a_forked_child_leaves_the_queue_to_its_parent(board, location):
    code = """
        with session.replica._lock:
            queued = submit("parent")
            if not (child := os.fork()):
                with Board.open(location, agent="tester") as own:
                    session = own._session
                    submit("child").result()
                os._exit(0)
        queued.result()
        say(os.waitpid(child, 0)[1])
    """
    said, texts = texts_after(code, board, location)
    assert (said, sorted(texts)) == (["0"], ["child", "parent"])


def test_acknowledged_writes_outlive_a_kill(board, location):
    code = """
        def write():
            while True:
                os.write(1, f"{board.observe('a', 'x').id}\\n".encode())
        for _ in range(16):
            threading.Thread(target=write).start()
        threading.Event().wait()
    """
    with processes(QUEUEING + code, location, count=2) as started:
        told = [each.stdout.readline() for _ in range(150) for each in started]
        for each in started:
            each.kill()
        told += [line for each in started for line in each.stdout]
    stored = [each.id for each in board.events("a")]
    assert {line.strip() for line in told} <= {*stored}
    assert len(stored) == len({*stored})
    assert_sound(board)


def test_each_commit_and_its_append_are_in_the_callers_trace(board, location):
    code = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
        futures = []
        with session.replica._lock:
            for _ in range(3):
                with trace.get_tracer("test").start_as_current_span("caller") as span:
                    futures.append(submit(f"{span.get_span_context().trace_id:032x}"))
        [each.result() for each in futures]
        for span in spans.get_finished_spans():
            if span.name == "append":
                say(f"{span.context.trace_id:032x}")
    """
    appends, callers = texts_after(code, board, location)
    assert [each.trace.split("-")[1] for each in board.events("a")] == callers
    assert (sorted(appends), len({*callers})) == (sorted(callers), 3)
