"""What a writer remembers of the index is never older than the index."""

import os
import random
import sqlite3
from contextlib import closing, suppress
from functools import partial

import pytest

from blackboard import BlackboardError, Board, Invalid, LeaseLost, Unavailable
from blackboard.kernel.index import host
from blackboard.kernel.index.tables import Progress, Tables

pytestmark = pytest.mark.usefixtures("few_tables")


@pytest.fixture
def ann(location):
    with Board.open(location, agent="ann", create=True) as board:
        yield board


@pytest.fixture(params=["the same handle", "another handle"])
def other(request, ann, location):
    if request.param == "the same handle":
        yield ann
    else:
        with Board.open(location, agent="ann") as board:
            yield board


def held(board, title="Deploy"):
    """A claim whose task is in the memo."""
    return board.tasks.claim(board.tasks.add(title), lease="1h")


def test_a_finish_reads_no_record_that_its_claim_left(ann, monkeypatch):
    claim, asked, query = held(ann), [], Tables.query
    monkeypatch.setattr(
        Tables, "query", lambda self, sql, *rest: asked.append(sql) or query(self, sql, *rest)
    )
    assert claim.done("Deployed").summary == "Deployed"
    assert asked and not [sql for sql in asked if "v.changes" in sql]


def test_a_change_from_elsewhere_is_seen(ann, other):
    claim = held(ann)
    other.tasks.update(claim.task, title="Roll back", expect=1)
    assert claim.renew().title == "Roll back"
    other.tasks.claim(claim.task, takeover=True)
    with pytest.raises(LeaseLost):
        claim.done("Deployed")


def test_a_finish_is_refused_by_what_another_host_has_just_written(
    ann, location, tmp_path, monkeypatch
):
    claim = held(ann)
    monkeypatch.setattr(host, "derived_folder", lambda _: tmp_path / "another host")
    with Board.open(location, agent="bob") as bob:
        bob.tasks.claim(claim.task, takeover=True)
    ann._session.replica.synced_at = float("inf")  # so that it skips its look at the log
    with pytest.raises(LeaseLost, match="bob"):
        claim.done("Deployed")


def test_a_new_schema_and_a_filled_slot_are_seen(ann, other):
    ann.observe("build", "Free")
    ann.state.put("a", 1)
    other.topics.define("build", {"type": "object", "required": ["ok"]})
    with pytest.raises(Invalid, match="schema"):
        ann.observe("build", "Checked")
    other.state.put("a", 2, expect=1)
    assert ann.state.update("a", lambda n: n + 1).value == 3


def test_erased_content_is_forgotten(ann, other):
    claim = held(ann, "A secret")
    claim.renew(idempotency_key="once")
    other.erase(claim.task, reason="Asked")
    assert claim.renew(idempotency_key="once").title == claim.renew().title == ""


def test_a_record_that_its_caller_has_changed_is_not_built_on(ann):
    claim = ann.tasks.claim(ann.tasks.add("Deploy", labels=["a"], metadata={"k": [1]}))
    claim.task.labels.append("b")
    claim.task.metadata["k"].append(2)
    task = ann.tasks.update(claim.task, metadata={"other": 1})
    assert (task.labels, task.metadata) == (["a"], {"k": [1], "other": 1})


def test_a_fold_that_is_rolled_back_leaves_nothing(ann, monkeypatch):
    claim = held(ann)
    claim.release()
    with monkeypatch.context() as patch, pytest.raises(Unavailable):

        def fail(self, progress):
            raise sqlite3.OperationalError("disk I/O error")

        patch.setattr(Tables, "save", fail)
        ann.tasks.claim(claim.task)
    assert ann.tasks.claim(claim.task, takeover=True).task.attempts == 3
    assert ann.verify().problems == []


def test_a_rebuild_and_a_trim_leave_nothing(ann, location, tmp_path):
    claim = held(ann)
    ann._session.replica.rebuild()
    done = claim.done("Deployed")
    ann.observe("a", "A trim keeps the last commit")
    with Board.open(location, agent="owner") as owner:
        owner.trim(owner.head() + 1, to=tmp_path / "cold")
    with pytest.raises(BlackboardError, match="trimmed"):
        ann.tasks.reopen(done, reason="Again")
    assert ann.verify().problems == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_what_a_forked_child_writes_is_seen(tmp_path):
    with Board.open(tmp_path, agent="ann", create=True) as board:
        claim = held(board)
        if not (child := os.fork()):
            try:
                with Board.open(tmp_path, agent="ann") as own:
                    own.tasks.update(claim.task, title="Roll back", expect=1)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert claim.done("Deployed").title == "Roll back"


def test_random_writes_fold_as_they_do_with_no_memo(ann, location, monkeypatch):
    chance, tasks = random.Random(3), [ann.tasks.add("First")]
    moves = [
        lambda board, task: tasks.append(board.tasks.add("Next", depends_on=[task])),
        lambda board, task: tasks.append(board.tasks.add("Later", not_before=0.02)),
        lambda board, task: board.tasks.claim_next(),
        lambda board, task: board.tasks.claim(task, takeover=True).done("Done"),
        lambda board, task: board.tasks.reopen(task, reason="Again"),
        lambda board, task: board.tasks.update(task, priority=chance.randrange(3)),
        lambda board, task: board.state.put(chance.choice("ab"), task.id),
    ]
    with Board.open(location, agent="bob") as bob:
        for _ in range(80):
            with suppress(BlackboardError):
                chance.choice(moves)(chance.choice([ann] * 5 + [bob]), chance.choice(tasks[-3:]))
    assert ann.head() > 50
    monkeypatch.setattr("blackboard.kernel.index.memo.Memo.takes", lambda *_: False)
    assert ann.verify().problems == []


def test_progress_follows_other_connections_and_rollbacks_but_not_within_a_snapshot(tmp_path):
    with closing(Tables(tmp_path / "i.db")) as ours, closing(Tables(tmp_path / "i.db")) as theirs:
        ours.open()
        theirs.open()
        for tables, sequence in [(ours, 1), (ours, 2), (theirs, 3), (ours, 3), (theirs, 4)]:
            tables.atomically(partial(tables.save, Progress(sequence)))
            assert ours.progress() == theirs.progress() == Progress(sequence)
        with pytest.raises(ZeroDivisionError):
            ours.atomically(lambda: ours.save(Progress(9)) or 1 / 0)
        ours.query("BEGIN")
        assert ours.progress().sequence == 4
        theirs.atomically(partial(theirs.save, Progress(5)))
        assert ours.progress().sequence == 4
        ours.query("COMMIT")
        assert ours.progress().sequence == 5


def test_a_query_that_is_broken_off_hides_no_later_progress(tmp_path):
    with closing(Tables(tmp_path / "i.db")) as ours, closing(Tables(tmp_path / "i.db")) as theirs:
        ours.open()
        theirs.open()
        with pytest.raises(TypeError) as kept_with_its_frames:
            ours.query("SELECT 'no size', name FROM sqlite_master", most_bytes=1)
        theirs.atomically(partial(theirs.save, Progress(2)))
        assert ours.progress().sequence == 2, kept_with_its_frames
