"""A thin client gives what a local board gives."""

import asyncio

import pytest
from support.thin import token_for

from blackboard import Board, Denied, Invalid, NotFound, Task


@pytest.fixture
def thin(served):
    with Board.open(served.url, token=token_for(served, "scout", "judge")) as board:
        yield board


def test_records_pages_and_errors_are_those_of_a_local_board(served, thin):
    seen = thin.observe("incident.db", "Pool exhausted", data={"é": [1.5, None]})
    task = thin.tasks.add("Fix it")
    assert seen.agent == "scout"
    assert thin.get(seen) == served.board.get(seen) == seen
    assert type(thin.get(task.id[:8])) is Task
    assert thin.events() == served.board.events()
    assert thin.at(seen.position).tasks.list() == []
    with pytest.raises(NotFound):
        thin.get("ffffffff")
    with pytest.raises(Invalid, match="thin client"):
        thin.compact()


def test_a_claim_waits_and_is_finished(thin):
    async def work():
        waiting = asyncio.create_task(thin.tasks.claim_next.aio(wait=60))
        await asyncio.sleep(0.05)
        await thin.tasks.add.aio("Fix it")
        async with await waiting as claim:
            assert await claim.step.aio("look", lambda: 3) == 3
            return await claim.done.aio("Fixed")

    assert asyncio.run(work()).status == "done"


def test_the_agent_must_be_one_of_the_tokens(served):
    token = token_for(served, "scout", "judge")
    with Board.open(served.url, token=token, agent="judge") as board:
        assert board.publish("a.b", {}).agent == "judge"
    with pytest.raises(Denied, match="scout, judge, and not as owner"):
        Board.open(served.url, token=token, agent="owner")


def test_verbs_with_a_part_on_each_side(served, thin):
    counts = []
    items = [{"topic": "a.b", "text": f"n{n}"} for n in range(1100)]
    assert thin.observe_many(items, progress=counts.append) == 1100
    assert counts == [1000, 1100]
    assert [each.text for each in thin.watch("a.b", after=0, timeout=0)] == [
        each["text"] for each in items
    ]
    assert thin.state.update("n", lambda n: n + 1, default=4).value == 5
    assert thin.state.update("n", lambda n: n + 1).value == 6
