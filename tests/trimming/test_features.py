"""What each feature lets a trim take, and that all the rest reads as before."""

import shutil
from dataclasses import replace

import pytest
from promises import golden
from promises.story import KEEPER
from trimming.working import Crew, in_force, untrimmed

from blackboard import Board, NotFound
from blackboard.features.runs.verbs import acting_as
from blackboard.kernel.index import host

embedded = pytest.mark.parametrize("location", ["embedded"], indirect=True)
mainly_embedded = pytest.mark.parametrize(
    "location", ["embedded", pytest.param("jetstream", marks=pytest.mark.slow)], indirect=True
)


def trim(owner, cold):
    owner.results.put(f"The last event always stays: {owner.head()}")
    return owner.trim(owner.head() + 1, to=cold)


def has(board, record):
    return board._session.view().event(record.id) is not None


def finish(board, title="Sweep", **fields):
    return board.tasks.claim(board.tasks.add(title, **fields)).done("Swept")


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == expected[name], name


@mainly_embedded
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 5))]
)
def test_all_that_is_in_force_reads_as_before(board, owner, cold, new_host, seed):
    crew, moved = Crew(board, seed), 0
    for behind in (30, 0):
        crew.work(60 if seed else 25)
        before = in_force(board)
        moved += owner.trim(board.head() + 1 - behind, to=cold).moved
        assert_same(in_force(board), before)
    assert_same(in_force(new_host()), before)
    crew.work(40 if seed else 10)
    assert moved > 10 and board.verify().problems == []
    assert in_force(board)["tasks"] == in_force(untrimmed(board))["tasks"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.slow] * (x != "coding-agents")) for x in golden.names()],
)
def test_a_board_from_a_release_can_be_trimmed(name, tmp_path, cold, monkeypatch):
    copy = shutil.copytree(golden.FOLDER / name / "board", tmp_path / "board")
    with Board.open(copy, agent=KEEPER) as owner:
        owner.observe("now", "The clock has moved on")
        before = in_force(owner)
        assert trim(owner, cold).moved
        assert_same(in_force(owner), before)
    monkeypatch.setattr(host, "derived_folder", lambda _: tmp_path / "new")
    with Board.open(copy, agent=KEEPER) as owner:
        assert_same(in_force(owner), before)
        assert owner.recall("last word")[0].text == "The last word"
        [lapsed] = [each for each in owner.tasks.list() if each.title == "Design"]
        owner.tasks.claim(lapsed).done("At last")
        assert owner.verify(digest=golden.answers(name)["status"]["digest"]).problems == []


@mainly_embedded
def test_a_chain_of_done_tasks_keeps_only_its_last_link(board, owner, cold):
    chain = [board.tasks.add("First")]
    for _ in range(4):
        chain.append(board.tasks.add("Next", depends_on=chain[-1:]))
    for task in chain[:-1]:
        board.tasks.claim(task).done("Done")
    trim(owner, cold)
    assert [has(board, task) for task in chain] == [False, False, False, True, True]
    assert [each.id for each in board.tasks.ready()] == [chain[-1].id]
    board.tasks.reopen(chain[-2])
    assert [each.id for each in board.tasks.ready()] == [chain[-2].id]
    trim(owner, cold)
    board.tasks.claim(chain[-2]).done("Again")
    assert board.tasks.claim_next().task.id == chain[-1].id and board.verify().ok


@embedded
def test_a_cancelled_task_keeps_what_would_block_it_again(board, owner, cold):
    blocker = board.tasks.cancel(board.tasks.add("Never"))
    waiter = board.tasks.cancel(board.tasks.add("After it", depends_on=[blocker]))
    board.observe("a", "It is remembered", supports=[waiter.id])
    trim(owner, cold)
    board.tasks.reopen(waiter)
    assert not board.tasks.undepend(waiter, on=[blocker]).waiting_on


def test_finished_work_is_read_from_cold_storage(board, owner, cold, caplog):
    task = board.tasks.add("Sweep")
    claim = board.tasks.claim_next(idempotency_key="next")
    claim.step("dust", lambda: 1)
    board.tasks.note(task, "Mind the vase")
    saved = board.checkpoints.save(task.id, objective="Clean")
    claim.done("Swept")
    asked = board.inbox.send("tester", "Is it clean?")
    board.inbox.acknowledge(board.inbox.reply(asked, "Yes"))
    seen = board._session.writer.board_of(
        replace(board._session, author=board._session.author._replace(cause=task.id), owns=False)
    ).observe("hall", "It shines")

    def read():
        lists = board.tasks.notes, board.tasks.steps, board.checkpoints.heads
        return [
            *([*each(task.id)] for each in (*lists, board.checkpoints.history)),
            *(board.checkpoints.diff(saved.id), [*board.inbox.thread(asked.id)]),
            *(board.why(task.id), board.why(seen.id)),
        ]

    before = read()
    floor = trim(owner, cold).through
    assert not has(board, task) and not has(board, asked) and read() == before
    assert board.tasks.claim_next(idempotency_key="next").task.id == task.id
    assert board.tasks.list(status="open") == [] and not caplog.messages
    assert board.tasks.list() == [] and f"--at {floor}" in caplog.text
    assert len(board.at(floor).tasks.list()) == 1
    with pytest.raises(NotFound, match="trimmed"):
        board.tasks.reopen(task)


@embedded
def test_why_says_what_it_lacks_when_cold_storage_is_away(board, owner, cold, tmp_path, caplog):
    task = board.tasks.add("Sweep")
    own = acting_as(board, "ann", "monday")
    own.orient()
    seen = own.observe("hall", "It is dusty")
    board.tasks.cancel(task)
    trim(owner, cold)
    cold.rename(tmp_path / "away")
    assert not board.why(seen).complete and "cold storage" in caplog.text
    (tmp_path / "away").rename(cold)
    assert board.why(seen).shown == [task.id]


@mainly_embedded
def test_an_old_run_loses_its_trail_and_can_still_be_resumed(board, owner, cold, caplog):
    turns = []
    for name in ("monday", "tuesday"):
        with board.runs.start("Sweep", name=name) as run:
            held = run.board.reservations.add("hall/")
            turns.append(run.board.turns.record("Sweep the hall", outcome="Clean"))
            run.board.runs.renew()
    before = board.runs.show("monday")
    trim(owner, cold)
    assert board.turns.list() == turns[1:] and not has(board, held)
    assert "Turns of ended runs" in caplog.text and board.runs.show("monday") == before
    resumed = board.runs.start("Sweep again", name="monday")
    resumed.board.reservations.add("hall/")
    assert resumed.run.id == before.run.id and board.verify().problems == []


@mainly_embedded
def test_a_run_is_still_told_of_a_lost_claim_and_only_once(board, owner, cold):
    with board.runs.start("Sweep", lease="1h") as run:
        claim = run.board.tasks.claim(task := board.tasks.add("Sweep"), lease="1h")
        for _ in range(4):
            claim.renew()
        board.tasks.cancel(task)
        assert trim(owner, cold).moved == 3
        assert run.board.news().text.count(task.id[:12]) == 1
        run.board.runs.renew(lease="1h")
        trim(owner, cold)
        assert not has(board, task) and not run.board.news().text


@embedded
def test_an_imported_task_does_not_come_back(board, owner, cold, run, tmp_path):
    (file := tmp_path / "issues.jsonl").write_text(
        '{"id": "bd-1", "title": "Old", "status": "open"}\n'
        '{"id": "bd-2", "title": "Secret", "status": "open"}\n'
    )
    importing = ("tasks", "import", file, "--agent", "tester")
    assert run(board.location, *importing).status == 0
    for old in ("bd-1", "bd-2"):
        board.tasks.claim(old).done("Done")
    board.erase("bd-2", reason="Secret")
    assert "imported" in trim(owner, cold).notes[0]
    assert run(board.location, *importing).status == 0
    assert board.tasks.ready() == []
