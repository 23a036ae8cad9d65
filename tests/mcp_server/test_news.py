"""News comes with every reply, once."""

import anyio
import pytest
from support.loops import Gate, until
from support.mcp_clients import cancel_last

from blackboard.interfaces.mcp import sdk

pytestmark = pytest.mark.anyio


async def test_a_reader_is_told_once_beside_a_reply_or_an_error(model, lead):
    await model.says("orient")
    lead.inbox.send("m", "Stop, leave that file")
    assert (await model.gets("tasks"))["items"] == []
    assert '"Stop, leave that file"' in model.blocks[1]
    lead.inbox.send("m", "And the other")
    heard = await model.says("read", id="ffffff", failing=True)
    assert "And the other" in model.blocks[1] and "Stop" not in heard
    await model.says("recall", query="anything")
    assert len(model.blocks) == 1


async def test_a_lost_claim_and_a_changed_decision_are_told(model, lead):
    task, decided = lead.tasks.add("Migrate"), lead.decide("db", "SQLite")
    await model.says("orient")
    await model.gets("tasks", "claim_next")
    lead.tasks.claim(task, takeover=True)
    lead.decide("db", "Postgres", supersedes=decided)
    await model.gets("observe", topic="a", text="Still working")
    assert "Migrate" in model.blocks[1] and "Postgres" in model.blocks[1]
    await model.gets("tasks", "claim", id=task.id, takeover=True)
    lead.tasks.claim(task, takeover=True)
    assert "took it over" in await model.says("orient")
    assert "took it over" not in await model.says("tasks")


async def test_parallel_calls_tell_it_once(model, lead):
    await model.says("orient")
    lead.inbox.send("m", "Only once")
    heard = []

    async def call():
        heard.append(await model.says("tasks"))

    async with anyio.create_task_group() as group:
        for _ in range(8):
            group.start_soon(call)
    assert "".join(heard).count("Only once") == 1


async def test_a_client_that_has_gone_is_not_counted_as_told(model, lead, monkeypatch):
    async def gone(context):
        return True

    await model.says("orient")
    lead.inbox.send("m", "Still to be heard")
    with monkeypatch.context() as patch:
        patch.setattr(sdk, "has_gone", gone)
        await model.says("tasks")
    assert "Still to be heard" in await model.says("tasks")


async def test_a_cancelled_call_tells_nothing(model, lead, monkeypatch):
    await model.gets("observe", topic="a", text="Begun")
    lead.inbox.send("m", "Still to be heard")
    board = model.seat.board(True)
    gate = Gate(board, monkeypatch)
    async with anyio.create_task_group() as group:
        group.start_soon(model.client.call_tool, "observe", {"topic": "a", "text": "Slow"})
        await until(gate.reached.is_set)
        group.cancel_scope.cancel()
    await cancel_last(model.client)
    gate.open()
    await until(lambda: len(board.events("a")) == 2)
    assert (await model.says("tasks") + await model.says("tasks")).count("Still to be heard") == 1


async def test_a_full_reply_makes_room_for_news(model, lead):
    for n in range(8):
        lead.observe("pool", f"Pool {n} " + "is deep " * 200)
        lead.tasks.add(f"Task {n}", description="long " * 200)
    await model.says("orient")
    for n, size in enumerate((900, 6000)):
        for tool, given in ("recall", {"query": "pool"}), ("tasks", {}), ("orient", {}):
            lead.inbox.send("m", message := f"Hear {tool} {n}")
            assert message in await model.says(tool, max_chars=size, **given)
            assert message not in await model.says("read", "runs")


async def test_all_the_standing_rules_arrive_once_with_no_hooks(model, lead):
    rules = [f"Rule {n}: {'mind the gap, ' * 18}always" for n in range(40)]
    for rule in rules:
        lead.lessons.add(rule, by_person=True)
    heard = await model.says("orient")
    for _ in range(4):
        heard += await model.says("tasks")
    assert [heard.count(rule) for rule in rules] == [1] * 40


async def test_a_caution_comes_with_the_reply(model, lead):
    await model.gets("inbox", "send", to="nobody-at-all", text="Hello")
    assert model.blocks[1].startswith("Caution:") and "nobody-at-all" in model.blocks[1]


@pytest.mark.local
async def test_trouble_with_the_mirror_comes_with_the_first_reply(board, model, tmp_path):
    board.mirror(f"{tmp_path}/memory/")
    (tmp_path / "memory/broken.md").write_text("---\nkind: [\n---\nBroken\n")
    assert "broken.md" in await model.says("tasks", "list")
    assert "broken.md" not in await model.says("tasks", "list")
