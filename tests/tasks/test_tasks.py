import os

import pytest
from support.processes import outputs, processes, release

from blackboard import Conflict, Invalid


def titles(tasks):
    return [task.title for task in tasks]


def finish(board, task):
    return board.tasks.claim(task).done("Finished")


def test_ready_work_comes_by_priority_then_age_and_hides_what_is_blocked(board):
    tasks = board.tasks
    assert tasks.ready().why == "No task is ready: none is open."
    first = tasks.add("first")
    tasks.add("blocked", depends_on=[first], priority=9)
    tasks.add("second", labels=["db"])
    tasks.add("urgent", priority=1)
    assert titles(tasks.ready()) == ["urgent", "first", "second"]
    assert titles(tasks.list(status="blocked")) == ["blocked"]
    assert "3 ready without the labels ui" in tasks.ready(labels=["ui"]).why
    assert tasks.claim_next(labels=["db"]).task.title == "second"
    before = board.head()
    finish(board, first)
    assert titles(tasks.ready(limit=1)) == ["blocked"]
    assert titles(board.at(before).tasks.ready()) == ["urgent", "first"]
    tasks.reopen(first)
    assert titles(tasks.ready()) == ["urgent", "first"]


def test_a_rare_label_finds_the_tasks_that_have_it_then(board):
    tasks = board.tasks
    labelled = {title: tasks.add(title, labels=["db"]) for title in ("kept", "lost", "taken")}
    gained = tasks.add("gained", priority=1, labels=["ui"])
    for number in range(60):
        tasks.add(f"other {number}", priority=2)
    before = board.head()
    tasks.update(gained, add_labels=["db"])
    tasks.update(labelled["kept"], add_labels=["db"])
    tasks.update(labelled["lost"], remove_labels=["db"])
    tasks.claim(labelled["taken"])
    assert titles(tasks.ready(labels=["db"])) == ["gained", "kept"]
    assert titles(tasks.ready(labels=["db", "ui"])) == ["gained"]
    assert titles(board.at(before).tasks.ready(labels=["db"])) == ["kept", "lost", "taken"]
    assert tasks.claim_next(labels=["db"]).task.title == "gained"
    assert tasks.claim_next(labels=["none"]) is None


def test_a_parent_waits_for_its_children_and_may_depend_on_one(board):
    tasks = board.tasks
    parent = tasks.add("parent")
    child, other = (tasks.add(title, parent=parent) for title in ("child", "other"))
    tasks.depend(parent, on=[child])
    assert titles(tasks.ready()) == ["child", "other"]
    with pytest.raises(Conflict, match=r'"other" -> \w+ "parent" -> \w+ "other"'):
        tasks.depend(other, on=[parent])
    finish(board, child)
    tasks.cancel(other)
    assert titles(tasks.ready()) == ["parent"]


def test_a_failed_or_cancelled_dependency_blocks_and_says_so(board):
    tasks = board.tasks
    first = tasks.add("first")
    second = tasks.add("second", depends_on=[first])
    tasks.claim(first).fail("No key")
    assert '"first" (failed)' in tasks.ready().why
    assert tasks.retry(first).status == "open"
    tasks.cancel(first)
    with pytest.raises(Conflict, match=r"\(cancelled\)"):
        tasks.claim(second)
    tasks.undepend(second, on=[first])
    with pytest.raises(Invalid, match="summary"):
        tasks.claim(second).done(" ")


def test_new_text_replaces_nothing_by_default(board):
    task = board.tasks.add("Title", description="Original")
    for text in ("From A", "From B"):
        board.tasks.note(task, text)
    with pytest.raises(Conflict, match="expect=1"):
        board.tasks.update(task, description="From C")
    assert board.tasks.update(task, description="From C", expect=1).version == 2
    with pytest.raises(Conflict, match="expect=2"):
        board.tasks.update(task, description="From D", expect=1)
    assert [note.text for note in board.tasks.notes(task)] == ["From A", "From B"]
    assert board.at(task.position).get(task).description == "Original"


def test_racing_hosts_lose_no_update_and_close_no_loop(board, location, tmp_path):
    pairs = [[board.tasks.add(name).id for name in "ab"] for _ in range(10)]
    shared = pairs[0][0]
    code = f"""
        with Board.open(location, agent=f"w{{me}}") as board:
            barrier()
            for pair in {pairs}:
                try:
                    board.tasks.depend(pair[me], on=[pair[1 - me]])
                except Conflict:
                    say("refused")
            for number in range(100):
                board.tasks.note("{shared}", f"{{me}}/{{number}}")
            board.tasks.update("{shared}", metadata={{f"k{{me}}": me}}, add_labels=[f"l{{me}}"])
    """

    def own_home(number):
        return {**os.environ, "BLACKBOARD_HOME": str(tmp_path / f"home{number}")}

    with processes(code, location, 2, own_home) as started:
        release(started)
        assert sum(map(len, outputs(started))) == len(pairs)
    assert len(board.tasks.ready()) == len(pairs)
    assert len({note.text for note in board.tasks.notes(shared)}) == 200
    task = board.get(shared)
    assert (task.metadata, sorted(task.labels)) == ({"k0": 0, "k1": 1}, ["l0", "l1"])


def test_an_erased_task_keeps_its_place_and_replays_alike(board):
    task = board.tasks.add("zebra", metadata={"zebra": 1})
    after = board.tasks.add("after", depends_on=[task])
    board.tasks.update(task, title="zebra two", expect=1, metadata={"more": "zebra"})
    board.tasks.claim(task).fail("zebra failed", retry=True)
    board.tasks.claim(task).done("zebra done")
    board.erase(task, reason="Secret")
    assert "zebra" not in repr([board.get(task), *board.events(types=">")])
    assert [each.id for each in board.tasks.ready()] == [after.id]
    assert board.verify().ok
