"""Every read verb reads the past, in Python and with --at, however the moment is spelled."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from blackboard import Board, NotFound

READS = {
    "head": lambda board: board.head(),
    "status": lambda board: board.status().digest,
    "events": lambda board: list(board.events()),
    "watch": lambda board: list(board.watch(after=0, timeout=0)),
    "get": lambda board: board.get(board.events("fix")[0]),
    "decisions": lambda board: list(board.decisions()),
    "state get": lambda board: board.state.get("day"),
    "state list": lambda board: list(board.state.list()),
    "topics list": lambda board: list(board.topics.list()),
    "sql": lambda board: board.sql("select id, status from decisions order by 1").fetchall(),
    "diff": lambda board: list(board.diff(0)),
}


def write(board, word):
    board.observe("a", word)
    board.decide("fix", word, supersedes=next(iter(board.decisions()), None))
    board.state.update("day", lambda _: word, default="")
    board.topics.define("typed.>", {"title": word})


def test_every_read_of_the_past_gives_what_it_gave_then(board):
    write(board, "old")
    then, status = {name: read(board) for name, read in READS.items()}, board.status()
    write(board, "new")
    for when in (status.position, status.recorded_at, status.recorded_at.isoformat()):
        assert {name: read(board.at(when)) for name, read in READS.items()} == then
    assert all(read(board) != then[name] for name, read in READS.items())
    assert board.at(status.position).tables() == board.tables()
    with pytest.raises(NotFound):
        board.at(status.position).get(board.decisions()[0])


def test_every_read_command_takes_every_spelling_of_a_moment(run, tmp_path):
    now = datetime.now(UTC)
    clock = [now - timedelta(days=3)]
    with Board.open(tmp_path, create=True, clock=lambda: clock[0]) as board:

        def answers(*flags):
            ran = [run(tmp_path, *words, "--json", *flags) for words in commands]
            assert [each.err for each in ran if each.status] == []
            return [each.out.replace('"writable": false', '"writable": true') for each in ran]

        write(board, "old")
        arguments = {
            "watch": ["--after", 0, "--timeout", 0],
            "get": [board.decisions()[0].id],
            "state get": ["day"],
            "sql": ["select id, status from decisions order by 1"],
            "diff": [0],
        }
        commands = [[*name.split(), *arguments.get(name, [])] for name in READS]
        then, position = answers(), board.head()
        clock[0] = now
        write(board, "new")
    assert json.loads(then[0]) == position
    assert all(new != old for new, old in zip(answers(), then, strict=True))
    yesterday = now - timedelta(days=1)
    for when in (position, yesterday.isoformat(), yesterday.date(), "2h ago"):
        assert answers("--at", when) == then, when
