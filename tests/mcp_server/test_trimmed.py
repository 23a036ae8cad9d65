import pytest

from blackboard import Board


@pytest.mark.anyio
@pytest.mark.parametrize("location", ["embedded"], indirect=True)
async def test_a_model_reads_a_trimmed_task_but_cannot_change_it(board, model, tmp_path):
    task = board.tasks.add("Card form")
    board.tasks.cancel(task.id, reason="Not wanted")
    board.observe("a", "It stays")
    with Board.open(board.location, agent="owner") as owner:
        assert owner.trim(board.head() + 1, to=tmp_path / "cold").moved
    assert "Card form" in await model.says("read", "get", id=task.id)
    assert "Card form" in await model.says("read", "events")
    assert "trimmed" in await model.says("tasks", "claim", id=task.id, failing=True)
