import json
from collections.abc import Callable
from typing import Literal

import pytest
from support.commands import every_command

from blackboard import Board
from blackboard.kernel.model.values import Name, Names
from blackboard.kernel.write.verbs import Group, Verbs, verb


def test_verbs_that_only_python_can_call_are_left_out():
    assert not {("at",), ("close",), ("observe-many",), ("state", "update")} & set(every_command())


def test_a_new_verb_becomes_a_command_by_itself(cli, folder, monkeypatch):
    class Errands(Verbs):
        @verb
        def hand_over(
            self,
            names: Names,
            *,
            run: Name,
            urgent: bool = False,
            polite: bool = True,
            by: Literal["post", "hand"] = "post",
            sizes: list[int] | None = None,
            progress: Callable[[], None] | None = None,
        ) -> dict:
            return {"given": [names, run, urgent, polite, by, sizes]}

    monkeypatch.setattr(Board, "errands", Group(Errands), raising=False)
    line = "errands hand-over a b --run r --urgent --no-polite --by hand --sizes 1 --sizes 2 --json"
    assert cli(*line.split()).json["given"] == [["a", "b"], "r", True, False, "hand", [1, 2]]
    line = "errands hand_over a --run r --json"
    assert cli(*line.split()).json["given"] == [["a"], "r", False, True, "post", None]


def test_flags_reach_the_verb(cli, here):
    line = "observe a.b hello --tags x --tags y --confidence 0.25 --agent db --run r1 --json"
    made = cli(*line.split(), "--data", '{"n": 1}').json
    wanted = {"tags": ["x", "y"], "confidence": 0.25, "data": {"n": 1}, "agent": "db", "run": "r1"}
    assert {name: made[name] for name in wanted} == wanted
    assert cli("get", made["id"][:8], "--json").json == made
    assert cli("get", made["id"]).out.startswith(made["id"])


def test_lists_come_in_pages_of_fifty(cli, here):
    cli("observe", "--from", "-", stdin=b"topic,text\n" + b"a,b\n" * 60)
    first = cli("events", "--json").json
    assert (len(first["items"]), first["total"]) == (50, 60)
    rest = cli("events", "--cursor", first["cursor"], "--json").json
    assert (len(rest["items"]), rest["cursor"]) == (10, None)
    shown = cli("events")
    assert len(shown.out.splitlines()) == 51
    assert first["cursor"] in shown.err


def test_the_past_can_be_read_and_not_written(cli, here):
    then = cli("state", "put", "day", "Monday", "--json").json["position"]
    cli("state", "put", "day", "Friday", "--expect", 1)
    assert cli("state", "get", "day", "--at", then, "--json").json["value"] == "Monday"
    assert cli("observe", "a", "b", "--at", then).status == 5


def test_watch_prints_a_line_for_each_event(cli, here):
    for text in ("one", "two"):
        cli("observe", "a", text)
    lines = cli("watch", "--after", 0, "--timeout", 0, "--json").out.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["one", "two"]


@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("evnts", 2, "invalid"),
        ("events --nonsense", 2, "invalid"),
        ("events --limit many", 2, "invalid"),
        ("events --at never", 2, "invalid"),
        ("observe a", 2, "invalid"),
        ("observe a b --dates day-first", 2, "invalid"),
        ("observe a b --confidence 7", 2, "invalid"),
        ("publish a {broken", 2, "invalid"),
        ("publish a @missing.json", 3, "not_found"),
        ("get ffffffff", 3, "not_found"),
        ("status --board mistyped", 3, "not_found"),
        ("decide fix again", 4, "conflict"),
    ],
)
def test_an_error_has_a_status_and_a_form_for_programs(cli, folder, line, status, code):
    cli("decide", "fix", "first")
    for_programs, for_people = cli(*line.split(), "--json"), cli(*line.split())
    assert (for_programs.status, for_programs.json["error"]["code"]) == (status, code)
    assert (for_people.status, for_people.out) == (status, "")
    assert for_programs.json["error"]["message"] in for_people.err


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("-5", -5),
        ("null", None),
        ("007", "007"),
        ("NaN", "NaN"),
        ('"@me"', "@me"),
        ("[1]", [1]),
        ("- a point", "- a point"),
        ("[INFO] {ready}", "[INFO] {ready}"),
    ],
)
def test_a_value_is_json_if_it_parses_and_otherwise_text(cli, folder, word, value):
    assert cli("state", "put", "x", word, "--json").json["value"] == value


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (b'{"a": 1,\r\n}', "Remove the comma"),
        (b'// mine\n[{"a": 1}]', "Remove the comment"),
        (b'```json\n{"a": 1}\n```', "Markdown fence"),
        (b'["a", "b"', "JSON string"),
    ],
)
def test_faulty_json_is_refused_and_not_kept_as_text(cli, folder, given, remedy):
    assert remedy in cli("state", "put", "x", "-", "--json", stdin=given).json["error"]["hint"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_files_and_standard_input_read_as_people_save_them(cli, folder, encoding):
    (folder / "data.json").write_bytes('{"size": "Größe"}\r\n'.encode(encoding))
    text = "é\r\nmore\r\n".encode(encoding)
    made = cli("observe", "a", "-", "--data", "@data.json", "--json", stdin=text).json
    assert (made["text"], made["data"]) == ("é\nmore", {"size": "Größe"})


def test_a_check_that_fails_shows_its_findings_and_stops_a_script(cli, folder):
    assert cli("verify").status == 0
    failed = cli("verify", "--digest", "ab" * 32, "--json")
    assert (failed.status, failed.json["ok"]) == (7, False)


def test_agenda_retry_says_how_many_it_queued(cli, folder):
    def park_the_next():
        cli("agenda", "fail", cli("agenda", "next", "--json").json["id"])

    cli("agenda", "subscribe", "profiler", "--max-attempts", 1)
    cli("observe", "incident.db", "Pool exhausted")
    retry = ("agenda", "retry", "--of", "profiler")
    assert cli(*retry).out == "There are no parked events to retry.\n"
    park_the_next()
    assert cli(*retry).out == "Queued 1 parked event for a retry.\n"
    park_the_next()
    assert cli(*retry, "--json").out == "1\n"


def test_turns_prune_says_how_many_it_deleted(cli, folder):
    (folder / "work").mkdir()
    for attempted in ("One", "Two", "Three"):
        cli("turns", "record", attempted, "--folder", "work")
    assert cli("turns", "prune", "--keep", 1).out == "Deleted 2 snapshots.\n"
    assert cli("turns", "prune", "--keep", 0, "--json").out == "1\n"
