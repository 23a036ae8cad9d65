"""Holders as commands are: each call is a new process, which remembers no token."""

import pytest

from blackboard import Board, LeaseLost


@pytest.fixture
def lost_task(board, location):
    """A task that `a` claimed and `board` took over."""
    task = board.tasks.add("Job")
    with Board.open(location, agent="a") as a:
        a.tasks.claim(task)
    board.tasks.claim(task, takeover=True)
    return task


def test_an_ousted_holder_stays_fenced_after_its_successor_leaves(board, location, lost_task):
    board.tasks.release(lost_task)
    with Board.open(location, agent="a") as a, pytest.raises(LeaseLost):
        a.checkpoints.save(lost_task, resume="Late")
    assert board.checkpoints.save(lost_task, resume="Nobody holds it").agent == "tester"
    assert board.verify().ok


def test_a_namesake_needs_its_token_though_another_held_the_task_between(location, lost_task):
    with Board.open(location, agent="a") as new, Board.open(location, agent="a") as old:
        claim = new.tasks.claim(lost_task, takeover=True)
        with pytest.raises(LeaseLost, match="two holders"):
            old.tasks.done(lost_task, "Late")
        assert claim.done("In time").status == "done"


def test_a_token_read_from_the_board_is_no_use_to_another_agent(location, lost_task):
    with Board.open(location, agent="a") as a, pytest.raises(LeaseLost, match="held by tester"):
        a.tasks.done(lost_task, "Late", token=a.get(lost_task).token)
