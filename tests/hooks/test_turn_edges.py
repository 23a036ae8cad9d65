"""Starts that are late, stops that have something to say, and a turn that never ends."""

import json
import sys
from datetime import timedelta

import pytest
from support import git
from support.hosts import HOSTS, Claude, Codex, Gemini, as_process, in_process, unheard
from support.mcp_clients import Wire
from support.third_kind import embedded_and_thin

from blackboard import Board
from blackboard.interfaces import hooks
from blackboard.interfaces.hooks import hosts
from blackboard.interfaces.setup.clients import CLIENTS

pytestmark = embedded_and_thin


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request, board, project):
    return request.param(project, board=board.location)


def blocks(reply):
    return [each["text"] for each in reply["result"]["content"]]


def test_a_message_is_given_at_a_stop_once_and_never_twice_running(board, host):
    host.start()
    board.decide("db", "SQLite")
    assert not host.stop()
    board.inbox.send(host.name, "STOP: do not push")
    host.send = unheard
    host.stop()
    host.send = in_process
    assert host.stop().count("do not push") == 1
    board.inbox.send(host.name, "And another thing")
    assert not host.stop(again=True)
    heard = host.shell("ls")
    assert "another thing" in heard and "do not push" not in heard
    board.inbox.send(host.name, "In a later turn")
    assert "later turn" in host.stop()


@pytest.mark.parametrize("edit", ["tool", "command"])
def test_a_checkpoint_is_asked_for_only_after_an_edit_that_it_lacks(board, project, edit):
    host = Claude(git.repository(project), board=board.location)
    host.start()
    with Board.open(board.location, agent="claude", run="one") as own:
        claim = own.tasks.claim(own.tasks.add("Move orders"))
        host.edit("orders.py")
        claim.checkpoint(pending=["Test it"])
    host.shell("ls 2> /dev/null")
    assert not host.stop()
    host.edit("orders.py") if edit == "tool" else host.shell("echo 1 >> orders.py")
    assert "Move orders" in host.stop()


def test_a_late_briefing_comes_once_between_the_server_and_the_hooks(board, project):
    rules = [board.lessons.add(f"Keep rule #{n}#", by_person=True).text for n in range(24)]
    board.decide("db", "SQLite")
    with Board.open("@global", agent="me", create=True) as mine:
        mine.lessons.add("Answer briefly", kind="preference", by_person=True)
    with Wire(board.location, BLACKBOARD_AGENT="gemini") as server:
        server.greet()
        for tool, given in (("tasks", {}), ("orient", {}), ("tasks", {"max_chars": 1000})):
            host = Gemini(project, f"{tool}{len(given)}", board=board.location, send=unheard)
            host.start()
            host.send = in_process
            heard = "".join(blocks(server.call(tool, **given))) + host.shell("ls")
            once = [*rules, "SQLite", "Answer briefly", "You are gemini", "shell command with"]
            assert [heard.count(each) for each in once] == [1] * len(once)
            assert not host.shell("ls")


def test_a_successor_learns_where_a_crashed_run_worked_and_keeps_one_lease(board, project):
    side = git.worktree(git.repository(project), "side")
    crashed, task = Codex(side, "crashed", board=board.location), board.tasks.add("Move orders")
    crashed.start()
    crashed.edit("first.py")
    crashed.stop()
    with Board.open(board.location, agent="codex", run="crashed") as own:
        own.tasks.claim(task)
    crashed.shell(f"blackboard tasks claim {task.id}")
    assert board.get(task).lease_ends_at == board.runs.show("crashed").run.lease_ends_at
    crashed.edit("second.py")
    board.inbox.send("crashed", "Keep the old signature")
    Gemini(project, "next", board=board.location).start()
    with Wire(board.location, BLACKBOARD_AGENT="gemini") as server:
        server.greet()
        reply, notices = blocks(server.call("tasks", action="claim", id=task.id, takeover=True))
        for held in (board.get(task), board.runs.show("next").run):
            assert (
                timedelta(minutes=30) <= held.lease_ends_at - task.recorded_at < timedelta(hours=1)
            )
    left = json.loads(reply.partition("\n")[2])["last_holder"]
    assert f'last worked in "{side}", starting on branch side, last heard from' in left["where"]
    assert left["changed"] == ["second.py", "first.py"]
    assert [each["text"] for each in left["unread"]] == ["Keep the old signature"]
    assert "may still be at work" in notices


def test_each_hosts_starts_prompts_and_stops_wait_longer_but_within_its_cap(location):
    for name, host in hosts.HOSTS.items():
        settings = CLIENTS[name].hooks
        for event, moment in host.moments.items():
            sent = {"tool_input": {"pattern": "Stop"}, "hook_event_name": event}
            extra = hooks._extra_wait(json.dumps(sent).encode())
            heard = moment == "stop" or moment in {"start", "subagent", "prompt"} & {*host.hears}
            cap = {**settings.entry, **settings.exceptions.get(event, {})}["timeout"]
            assert bool(extra) == heard
            assert hooks.WAIT_SECONDS + extra < (cap / 1000 if name == "gemini" else cap)


def test_a_start_that_outlasts_a_tools_wait_still_briefs(board, project):
    slow = """import time; from blackboard.interfaces import cli, hooks
hooks.WAIT_SECONDS, hooks.LONG_WAIT_SECONDS, detach = 0.3, 60, hooks._detach
hooks._detach = lambda: (detach(), time.sleep(0.4)); cli.main()"""
    host = Claude(project, board=board.location)
    host.send = lambda *given: as_process(*given, program=(sys.executable, "-c", slow))
    assert "You are claude" in host.start()
