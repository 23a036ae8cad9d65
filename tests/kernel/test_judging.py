"""What reaches the log without going through a verb."""

import pytest
from support.forging import append, commit, event, head_of, log_of

from blackboard import Board, Corrupt, Denied, Invalid
from blackboard.log import frames
from blackboard.log.frames import Guard
from blackboard.log.keys import Signer


@pytest.fixture
def board(board):
    board.observe("joined", "x")
    return board


def test_junk_and_forgeries_are_set_aside_and_block_nothing(board):
    good = commit(board, event(), idempotency_key="k")
    lane = frames.lane_of("state:n")
    junk = [
        b"junk",
        b'["commit",\t"00",\t{}]',
        good._replace(signature=bytes(64)).encode(),
        commit(board, event(), signer=Signer()).encode(),
        commit(board, event(), board="0" * 20).encode(),
        commit(board, event("board.created", "")).encode(),
        commit(board, event("board.forked", ""), board="0" * 20).encode(),
        commit(board, event("board.vacated", ""), author="owner").encode(),
    ]
    head, expected = board.head(), 0
    for data in junk:
        expected = log_of(board).append(data, lane, expected).sequence
    assert (board.head(), board.status().set_aside) == (head, len(junk))
    assert board.state.put("n", 1).version == 1
    assert board.observe("a", "the key was not used up", idempotency_key="k")
    assert board.verify().ok


def test_of_two_commits_on_one_version_the_first_wins(board):
    board.decide("n", "zero")
    guards = [Guard("decision:n", head_of(board, "decision:n"), True)]
    verdicts = [
        append(
            board,
            event("decision.made", "n", content={"choice": value}),
            guards=guards,
        )
        for value in ("first", "second")
    ]
    assert verdicts == [True, False]
    assert [each.choice for each in board.decisions()] == ["first"]


def test_a_writer_that_is_overtaken_after_deciding_decides_again(board, monkeypatch):
    log, rival = (
        log_of(board),
        commit(
            board,
            event(
                "topic.defined", "topics", pattern="a", content={"json_schema": {"required": ["x"]}}
            ),
            guards=[Guard("topics", None, True)],
        ),
    )
    append_ = log.append

    def overtaken(*args):
        monkeypatch.undo()
        append_(rival.encode())
        return append_(*args)

    monkeypatch.setattr(log, "append", overtaken)
    with pytest.raises(Invalid, match="'x' is a required property"):
        board.publish("a", {})
    assert board.events("a") == []


@pytest.mark.parametrize("unknown", [{"type": "state.frozen"}, {"type": "state.put", "version": 2}])
def test_an_unknown_event_keeps_its_place_and_stops_only_its_stream(board, unknown):
    assert append(board, event(topic="state.n", **unknown), guards=[Guard("state:n", None, True)])
    position = board.head()
    assert (board.status().unreadable, board.events()[-1].readable) == ([position], False)
    with pytest.raises(Denied, match="upgrade agent-blackboard"):
        board.state.put("n", 1)
    assert board.state.put("other", 1).position == position + 1


def test_an_old_version_of_an_event_is_upcast(board, monkeypatch):
    from blackboard.features.observations.model import ObservationRecorded

    def upcast(version, fields):
        return {"text": fields["words"], "confidence": fields["confidence"]}

    monkeypatch.setattr(ObservationRecorded, "upcast", upcast)
    append(board, event(version=0, content={"words": "from before"}))
    assert board.get(board.events()[-1].id).text == "from before"


def test_a_marker_for_a_newer_reader_stops_this_one(board):
    assert not append(board, event("reader.required", "", min_reader=3))
    log_of(board).append(
        commit(board, event("reader.required", "", min_reader=3), author="owner").encode()
    )
    for call in (board.head, lambda: board.observe("a", "b")):
        with pytest.raises(Denied, match="Upgrade"):
            call()


def test_content_that_is_gone_without_an_erasure_is_corruption(board, tmp_path):
    bare = commit(board, event())
    log_of(board).append(bare._replace(contents=[frames.ERASED]).encode())
    id = bare.envelope.events[0].id
    assert board.status().damaged == [board.head()]
    assert not board.verify().ok
    for call in (lambda: board.get(id), lambda: board.export(tmp_path / "out")):
        with pytest.raises(Corrupt, match=f"position {board.head()}"):
            call()
    board.erase(id, reason="lost")
    assert board.verify().ok


def test_nobody_joins_under_a_name_that_holds_a_role(board, location, tmp_path):
    with Board.open(location, agent="owner", keys=tmp_path / "other-keys") as impostor:
        with pytest.raises(Denied):
            impostor.observe("a", "b")
        assert not append(impostor, event("access.joined", ""))
    with Board.open(location, agent="tester", keys=tmp_path / "other-keys") as second_host:
        assert second_host.observe("a", "b").agent == "tester"
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.key")} == {0o600}
