import json

import pytest

from blackboard.interfaces.cli import main


def issue(id, *links, **fields):
    dependencies = [{"issue_id": id, "depends_on_id": on, "type": type} for type, on in links]
    return {"id": id, "title": id, "status": "open", "dependencies": dependencies, **fields}


EXPORT = [
    issue("ship", ("blocks", "build"), ("parent-child", "epic"), ("blocks", "gone"), priority=0),
    issue("epic", issue_type="epic", priority=1),
    issue("build", ("parent-child", "epic"), status="closed", close_reason="Built"),
    issue("café", ("related", "epic"), priority=4, status="in_progress", labels=["docs"]),
    issue("later", ("blocks", "ship"), comments=[{"author": "qa", "text": "Slow"}]),
    issue("gone", status="tombstone"),
]


@pytest.fixture
def load(board, location, tmp_path, capsys):
    def load(issues, *flags, encoding="utf-8", end="\n"):
        lines = [i if isinstance(i, str) else json.dumps(i, ensure_ascii=False) for i in issues]
        (path := tmp_path / "issues.jsonl").write_bytes(end.join(lines).encode(encoding))
        main(["tasks", "import", str(path), "--board", location, "--json", *flags])
        return json.loads(capsys.readouterr().out)

    return load


def test_an_export_keeps_its_links_statuses_priorities_and_labels(board, load):
    loaded = load(EXPORT)
    assert (loaded["added"], loaded["statuses_as_labels"]) == (5, ["in_progress"])
    tasks = {task.title: task for task in board.tasks.list()}
    assert [task.title for task in board.tasks.ready()] == ["ship", "café"]
    assert tasks["ship"].depends_on == [tasks["build"].id]
    assert (tasks["ship"].parent, tasks["epic"].waiting_on) == (tasks["epic"].id, 1)
    assert (tasks["build"].status, tasks["build"].summary) == ("done", "Built")
    assert tasks["café"].labels == ["docs", "in_progress"]
    assert tasks["epic"].metadata["beads"]["issue_type"] == "epic"
    assert [note.text for note in board.tasks.notes(tasks["later"])] == ["qa: Slow"]
    assert board.verify().ok


def test_importing_again_adds_only_what_is_new(board, load):
    load(EXPORT)
    head = board.head()
    assert load(EXPORT, encoding="utf-16", end="\r\n\r\n")["present"] == 5
    assert board.head() == head
    looping = issue("loop", ("parent-child", "ship"), ("blocks", "later"))
    assert "cycle" in load([looping])["error"]["message"]
    assert load([*EXPORT, issue("part", ("parent-child", "ship"))])["added"] == 1
    assert [task.title for task in board.tasks.ready()] == ["part", "café"]
    assert load(EXPORT, "--source", "other")["added"] == 5


def test_a_long_chain_spans_commits(board, load):
    chain = [issue(f"n{n}", ("blocks", f"n{n + 1}")) for n in range(200)]
    loaded = load(chain, "--skip-missing")
    assert (loaded["added"], loaded["dropped_links"]) == (200, [["n199", "n200"]])
    assert [task.title for task in board.tasks.ready()] == ["n199"]


def test_a_fault_anywhere_is_named_and_nothing_is_written(board, load):
    head = board.head()
    for last, said in [
        ('{"id": "cut", "tit', "Line 7: the JSON"),
        ({"id": "x"}, "Line 7: `title` is missing"),
        (issue("x", priority=9), "Line 7: `priority`"),
        (issue("epic", title="Other"), "on line 2 too"),
        (issue("x", ("blocks", "nowhere")), '"x" refers to "nowhere"'),
        (issue("x", ("parent-child", "epic"), ("parent-child", "ship")), "several parents"),
        (issue("x", ("parent-child", "epic"), ("blocks", "epic")), '"x" -> "epic"'),
    ]:
        assert said in load([*EXPORT, last])["error"]["message"]
    assert board.head() == head
