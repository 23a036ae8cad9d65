from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from blackboard import Board, Conflict, Invalid, LeaseLost, NotFound


def test_a_stale_save_is_refused_with_the_present_head(board):
    first = board.checkpoints.save("port", objective="Port it", constraints=["No downtime"])
    second = board.checkpoints.save("port", done=["Read"], supersedes=first)
    for stale in (first, None):
        with pytest.raises(Conflict, match=second.id):
            board.checkpoints.save("port", supersedes=stale)
    assert board.checkpoints.heads("port") == [second]
    assert (second.objective, second.constraints) == ("Port it", ["No downtime"])
    assert board.at(first.position).checkpoints.heads("port") == [first]
    with pytest.raises(Invalid, match="port"):
        board.checkpoints.save("other", supersedes=second)


def test_one_of_several_racing_saves_wins(board, location):
    root = board.checkpoints.save("port")

    def save(name):
        with Board.open(location, agent=name) as rival:
            try:
                return rival.checkpoints.save("port", supersedes=root)
            except Conflict:
                return None

    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(save, "abcd"))
    assert board.checkpoints.heads("port") == [winner]


def test_a_branch_shows_as_two_heads_until_they_are_merged(board):
    save = board.checkpoints.save
    root = save("port")
    left = save("port", supersedes=root, constraints=["A"])
    right = save("port", supersedes=root, constraints=["B"], branch=True)
    assert board.checkpoints.heads("port") == [right, left]
    with pytest.raises(Conflict, match="several heads"):
        board.checkpoints.hand_off("port", "night")
    merged = save("port", supersedes=[left, right])
    assert (board.checkpoints.heads("port"), merged.constraints) == ([merged], ["A", "B"])
    history = [each.id for each in board.checkpoints.history("port")]
    assert history == [root.id, left.id, right.id, merged.id]
    assert board.sql("select count(*) from checkpoints where superseded_by is null").fetchone() == (
        1,
    )


def test_a_late_holder_cannot_save_even_with_the_clock_turned_back(tmp_path):
    now = [datetime(2030, 1, 1, tzinfo=UTC)]
    with (
        Board.open(tmp_path, agent="a", create=True, clock=lambda: now[0]) as a,
        Board.open(tmp_path, agent="b", clock=lambda: now[0]) as b,
    ):
        task = a.tasks.add("Port it")
        claim = a.tasks.claim(task, lease=60)
        first = a.checkpoints.save(claim, pending=["All"])
        now[0] += timedelta(seconds=61)
        b.tasks.claim(task)
        for work in (claim, task, task.id, task.id[:8]):
            with pytest.raises(LeaseLost):
                a.checkpoints.save(work, supersedes=first)
        now[0] -= timedelta(seconds=5)
        second = b.checkpoints.save(task.id[:8], supersedes=first)
        assert a.checkpoints.heads(claim) == [second]


def test_a_namesake_that_was_ousted_cannot_save(board):
    task = board.tasks.add("Port it")
    old, new = board.tasks.claim(task), board.tasks.claim(task, takeover=True)
    with pytest.raises(LeaseLost):
        board.checkpoints.save(old)
    assert board.checkpoints.save(new).work == task.id


def test_a_claim_takes_a_model_as_its_checkpoint_schema(board):
    class Cursor(BaseModel):
        row: int

    claim = board.tasks.claim(board.tasks.add("Port it"))
    with pytest.raises(Invalid, match="does not fit"):
        claim.checkpoint(state={"row": "first"}, schema=Cursor)
    assert claim.checkpoint(state={"row": 1}, schema=Cursor).json_schema["required"] == ["row"]


def test_a_schema_carries_along_the_chain(board):
    class Cursor(BaseModel):
        row: int

    save = board.checkpoints.save
    head = save("port", state={"row": 2}, supersedes=save("port", state={"row": 1}, schema=Cursor))
    with pytest.raises(Invalid, match=r"\$\.row"):
        save("port", state={"row": "three"}, supersedes=head)
    assert save("port", state="free", schema={}, supersedes=head).state == "free"


def test_a_large_state_is_kept_and_a_repeat_gives_the_first_result(board):
    state = {"blob": "x" * 5_000_000}
    first = board.checkpoints.save("port it *", state=state, idempotency_key="once")
    assert board.checkpoints.save("port it *", state=state, idempotency_key="once").id == first.id
    assert [head.state == state for head in board.checkpoints.heads("port it *")] == [True]


def test_a_diff_names_what_changed(board):
    first = board.checkpoints.save("port", pending=["A", "B"], state={"at": {"row": 1}, "old": 0})
    second = board.checkpoints.save(
        "port", done=["A"], pending=["B"], state={"at": {"row": 2}}, supersedes=first
    )
    assert board.checkpoints.diff(second).model_dump() == {
        "before": first.id,
        "after": second.id,
        "added": {"done": ["A"]},
        "removed": {"pending": ["A"]},
        "changed": {"state.at.row": {"before": 1, "after": 2}, "state.old": {"before": 0}},
    }


def test_a_hand_off_shows_in_the_chain_reaches_the_inbox_and_frees_the_task(board, location):
    claim = board.tasks.claim(board.tasks.add("Port it"))
    with pytest.raises(NotFound):
        board.checkpoints.hand_off(claim, "night")
    first = board.checkpoints.save(claim, pending=["Load"], state=[1])
    handed = board.checkpoints.hand_off(claim, "night", note="Yours")
    assert (handed.successor, handed.supersedes) == ("night", [first.id])
    assert (handed.pending, handed.state) == (["Load"], [1])
    with Board.open(location, agent="night") as night:
        [message] = night.inbox.list()
        assert (message.text, message.work, message.about) == ("Yours", claim.task.id, [handed.id])
        assert night.tasks.claim(message.work).task.holder == "night"


def test_a_step_that_comes_twice_is_kept_twice(board):
    steps = ["Test", "Fix", "Test"]
    assert board.checkpoints.save("job", pending=steps).pending == steps
    assert board.tasks.claim(board.tasks.add("Job")).checkpoint(done=steps).done == steps
