"""What reaches the model on each host, and that it does so once."""

import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import git
from support.hosts import HOSTS, PATIENT, Claude, Codex, Cursor, Gemini, in_process, unheard
from support.mcp_clients import Wire
from support.third_kind import embedded_and_thin

from blackboard import Board

MISSING = (
    'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n'
    "    import yaml\nModuleNotFoundError: No module named 'yaml'"
)


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request, board, project):
    return request.param(project, board=board.location)


def rules(board, count, text="Keep to rule {} of the handbook, whatever the hurry."):
    return [board.lessons.add(text.format(f"#{n}#"), by_person=True).text for n in range(count)]


def receipts(board):
    return list(board.events(types="receipt.left"))


def test_the_first_briefing_has_every_rule_beside_many_decisions(board, project):
    texts = rules(board, 24)
    for n in range(20):
        board.decide(f"area{n}.plan", f"Option {n}", reason="It was measured. " * 8)
    heard = Claude(project, board=board.location).start()
    assert all(text in heard for text in texts) and "area19.plan" in heard


@embedded_and_thin
def test_rules_and_preferences_past_the_cap_come_once_with_later_hooks(board, host):
    texts = rules(board, 40, "規則 {} " + "必ず守ること。" * 25)
    with Board.open("@global", agent="me", create=True) as mine:
        texts += rules(mine, 20, "Preference {}: " + "be brief, " * 30)
    heard = [host.start(), *(host.shell("ls") for _ in range(5))]
    assert heard[1] and not heard[-1]
    assert ["".join(heard).count(text) for text in texts] == [1] * 60


def test_a_briefing_that_came_too_late_leaves_no_receipt_and_comes_with_the_next_hook(board, host):
    board.decide("db.engine", "SQLite")
    host.send = unheard
    host.start()
    assert not receipts(board)
    host.send = in_process
    assert "SQLite" in host.shell("ls") and receipts(board)
    assert not host.shell("ls")


def test_news_is_told_once_and_again_if_the_host_had_gone(board, host):
    decision, task = board.decide("db.engine", "SQLite"), board.tasks.add("Move orders")
    host.start()
    with Board.open(board.location, agent=host.name, run=host.session) as own:
        own.tasks.claim(task)
    assert not host.shell("ls")
    board.inbox.send(host.name, "Stop, do not touch this file")
    board.decide("db.engine", "Postgres", supersedes=decision.id)
    board.tasks.claim(task, takeover=True)
    host.send = unheard
    host.shell("ls")
    host.send = in_process
    heard = host.shell("ls")
    assert [heard.count(x) for x in ("do not touch", "Postgres", "Move orders")] == [1, 1, 1]
    assert not host.shell("ls")


def test_parallel_tool_calls_hear_a_message_once(board, project):
    host = Claude(project, board=board.location)
    host.start()
    board.inbox.send("claude", "Stop, do not touch this file")
    with ThreadPoolExecutor(4) as pool:
        assert "".join(pool.map(host.shell, ["ls"] * 4)).count("do not touch") == 1


@embedded_and_thin
def test_rules_for_paths_and_programs_fire_once(board, host):
    board.lessons.add("Never edit an applied one", paths=["migrations/**"], by_person=True)
    board.lessons.add("Use the read replica", tools=["psql"], by_person=True)
    assert not host.edit("src/app.py") and not host.shell("echo psql")
    assert host.edit("migrations/1.sql").count("Never edit") == 1
    assert host.shell("psql -f x.sql").count("read replica") == 1
    assert not host.edit("migrations/2.sql")


@embedded_and_thin
def test_every_file_of_a_patch_counts_from_wherever_it_is_applied(board, project):
    board.lessons.add("Never edit an applied one", paths=["db/migrations/**"], by_person=True)
    (project / ".git").mkdir()
    (project / "db").mkdir()
    heard = Codex(project / "db", board=board.location).edit(
        "models.py", "migrations/1.sql", "migrations/2.sql"
    )
    assert heard.count("Never edit") == 1


@embedded_and_thin
def test_each_subagent_is_told_for_itself(board, project):
    board.lessons.add("Never push to main", by_person=True)
    board.lessons.add("Never edit an applied one", paths=["migrations"], by_person=True)
    parent = Claude(project, board=board.location)
    assert "Never push" in parent.start()
    board.inbox.send("claude", "Mind the schema")
    for id in ("first", "second"):
        child = Claude(project, board=board.location, agent_id=id, agent_type="general-purpose")
        assert "Never push" in child.hear("SubagentStart")
        assert "Never edit" in child.edit("migrations/1.sql")
    heard = parent.edit("migrations/1.sql")
    assert "Mind the schema" in heard and "Never edit" in heard


@embedded_and_thin
def test_a_failure_gets_an_id_and_its_accepted_fix_comes_back(board, host):
    assert not host.shell("cat app.log", "all is well") and not board.lessons.traces()
    [id] = re.findall(r"lessons fix (\w+)", host.shell("python app.py", MISSING, 1))
    board.lessons.accept(board.lessons.fix(id, "Run make deps first").id)
    host.session = "two"
    assert "make deps" in host.shell("python app.py", "Done")
    host.session = "three"
    assert "make deps" in host.shell("python other.py", MISSING, 1)


@embedded_and_thin
def test_an_edit_of_anothers_files_is_met_with_who_holds_them_and_why(board, host):
    (host.folder / "src").mkdir()
    host.start()
    with Board.open(board.location, agent=host.name, run=host.session) as own:
        own.reservations.add(["docs"])
    with board.runs.start("Rename", name="rival") as run:
        run.board.reservations.add(["src/api/**"], reason="Renaming the client")
        assert not host.edit("docs/a.md") + host.edit("src/a.py") + host.shell("cat src/api/a.py")
        heard = host.edit("src/api/client.py")
        assert all(heard.count(x) == 1 for x in ("tester in run rival", "Renaming the client"))
        for command in ("sed -i s/a/b/ src/api/b.py", "echo 1 > src/api/c.py", "rm -r src"):
            assert "Renaming the client" in host.shell(command)
    assert not host.edit("src/api/other.py")


@embedded_and_thin
def test_a_conversation_is_titled_and_its_turns_outlive_compaction_and_its_end(board, host):
    host.start()
    host.prompt("Make the login test pass")
    host.edit("src/login.py")
    host.stop("The cookie's path was wrong")
    host.prompt("Now tidy the imports")
    host.stop("Sorted them")
    assert "cookie's path" in host.compact() + host.shell("ls")
    host.end()
    run = board.runs.show("one").run
    assert run.objective == "Make the login test pass" and "tidy the imports" in run.summary
    assert ["src/login.py"] in [turn.files for turn in board.turns.list()]
    host.session = "two"
    assert "Sorted them" in host.start()


@embedded_and_thin
def test_a_held_task_is_asked_about_once(board, host):
    host.start()
    with Board.open(board.location, agent=host.name, run=host.session) as own:
        own.tasks.claim(own.tasks.add("Move orders"))
    assert "Move orders" in host.stop() and not host.stop(again=True) and not host.stop()


@embedded_and_thin
def test_cursor_hears_what_its_prompt_called_for_after_the_first_tool(board, project):
    board.observe("db.pool", "The pool is exhausted at midnight")
    host = Cursor(project, board=board.location)
    assert not host.prompt("Why is the pool exhausted?")
    host.send = unheard
    host.shell("ls")
    host.send = in_process
    assert "at midnight" in host.shell("ls") and not host.shell("ls")


@embedded_and_thin
def test_gemini_is_briefed_again_only_when_its_requests_have_shrunk(board, project):
    host = Gemini(project, board=board.location)
    host.transcript, briefed = project / "chat.jsonl", []
    host.start()
    for size in (9_000, 400_000, 520_000, 130_000, 131_000):
        with host.transcript.open("a") as file:
            print(json.dumps({"type": "gemini", "tokens": {"input": size, "output": 9}}), file=file)
        host.hook("PreCompress", trigger="auto")
        briefed.append("You are gemini" in host.shell("ls"))
    assert briefed == [False, False, False, True, False]


@embedded_and_thin
def test_a_warning_names_only_the_reserved_files_that_are_written(board, project):
    host = Codex(project, board=board.location)
    host.start()
    board.reservations.add(["api"], reason="Renaming the client")
    heard = host.edit("free.py", "api/a.py")
    assert "api/a.py" in heard and "free.py" not in heard
    assert not host.shell("sort < api/b.txt > sorted.txt")
    assert "api/b.txt" in host.shell("sort < api/b.txt > api/b.txt")


@embedded_and_thin
def test_commands_that_are_advised_count_as_the_conversations(board, project):
    host = Codex(project, board=board.location)
    [flags] = re.findall(r"shell command with `(.+?)`", host.start())
    with Board.open(board.location, agent="codex", run="one") as own:
        own.tasks.claim(task := own.tasks.add("Move orders"))
    assert f'"THE CURE" {flags}`' in host.shell("python app.py", MISSING, 1)
    [advised] = re.findall(r"`blackboard (.+?)`", host.stop())
    subprocess.run([*PATIENT, *shlex.split(advised.replace(" ID ", f" {task.id} "))], check=True)
    assert (board.get(task).status, board.get(task).closed_by) == ("done", "codex")
    assert "shell command" not in Claude(project, "two", board=board.location).start()


@embedded_and_thin
def test_trouble_with_the_mirror_is_told_once(board, host):
    git.repository(host.folder)
    board.mirror("memory/")
    (host.folder / "memory/first.md").write_text("---\nkind: [\n---\nBroken\n")
    assert host.start().count("first.md") == 1
    (host.folder / "memory/second.md").write_text("---\nkind: [\n---\nBroken\n")
    host.stop()
    host.send = unheard
    host.shell("ls")
    host.send = in_process
    heard = host.shell("ls")
    assert "second.md" in heard and "first.md" not in heard
    host.stop()
    assert not host.shell("ls")


@embedded_and_thin
def test_cursors_one_server_works_in_each_conversations_worktree(board, project):
    side = git.worktree(git.repository(project), "side")
    with Wire(board.location, BLACKBOARD_AGENT="cursor") as server:
        server.greet()
        for folder, branch in ((side, "side"), (project, "main")):
            Cursor(folder, f"in-{branch}", board=board.location).start()
            task = board.tasks.add("Move orders")
            server.call("tasks", action="claim", id=task.id)
            server.call("tasks", action="reserve", paths=[str(folder / branch)], reason="Mine")
            [held] = board.reservations.list(paths=[branch])
            server.call("tasks", action="done", id=task.id, summary="Moved")
            assert (board.get(task).branch, held.run) == (branch, f"in-{branch}")


@embedded_and_thin
def test_a_subagents_calls_to_the_server_leave_the_runs_news_for_the_run(board, project):
    parent = Claude(project, board=board.location)
    child = Claude(project, board=board.location, agent_id="first")
    parent.start()
    with Wire(board.location, BLACKBOARD_AGENT="claude") as server:
        server.greet()
        board.inbox.send("claude", "Mind the schema")
        assert "Mind" in child.hear("PreToolUse", tool_name="mcp__blackboard__tasks")
        assert "Mind" not in str(server.call("tasks", action="list"))
        server.call("orient")
        assert "Mind" in parent.hear("PreToolUse", tool_name="mcp__blackboard__tasks")
        board.inbox.send("claude", "And the index")
        assert "And the index" in str(server.call("tasks", action="list"))


def test_the_projects_own_board_needs_no_flag(project):
    Board.open(project / ".blackboard", create=True).close()
    assert "`--agent gemini --run one`" in Gemini(project).start()
