"""A turn's record, and reading one from a transcript."""

import json

import pytest

from blackboard import Board, Invalid
from blackboard.features.turns.verbs import transcripts

ERROR = 'Traceback:\r\n  File "src/é x.py", line 3\n\tKeyError: \x1b[31m"a\u2028b"  '


def said(role, content, **more):
    return {"type": role, "message": {"role": role, "content": content}, **more}


def used(id, name, path):
    block = {"type": "tool_use", "id": id, "name": name, "input": {"file_path": path}}
    return said("assistant", [block])


def failed(id, text, **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": True}
    return said("user", [block], **more)


CONVERSATION = [
    said("user", "An earlier prompt"),
    used("0", "Write", "/p/earlier.py"),
    said("user", "Fix the login"),
    used("1", "Read", "/p/read.py"),
    used("2", "Edit", "/p/refused.py"),
    failed("2", ERROR),
    said("user", "A summary so far", isCompactSummary=True),
    failed("9", "A subagent's", isSidechain=True),
    used("3", "Edit", "/p/é x.py"),
    said("assistant", [{"type": "text", "text": "It passes."}]),
]
LINES = [json.dumps(entry, ensure_ascii=False) for entry in CONVERSATION]
ACCOUNT = ("Fix the login", "It passes.", ["/p/é x.py"], [ERROR])


def test_a_turn_is_read_from_a_transcript_word_for_word(board, tmp_path):
    (tmp_path / "t.jsonl").write_text("\n".join(LINES))
    turn = board.turns.from_transcript(tmp_path / "t.jsonl")
    assert (turn.attempted, turn.outcome, turn.files, turn.errors) == ACCOUNT
    assert turn.snapshot


def test_a_turn_holds_its_authors_decisions_since_the_last(board, location):
    early = board.decide("a", "one")
    first = board.turns.record("first")
    late = board.decide("b", "two")
    with Board.open(location, agent="other") as other:
        other.decide("c", "three")
    second = board.turns.record("second")
    assert (first.decisions, second.decisions) == ([early.id], [late.id])
    assert board.turns.list() == [second, first]


def test_the_decisions_of_others_do_not_crowd_out_a_turns_own(board, location, monkeypatch):
    monkeypatch.setattr("blackboard.features.turns.queries.MAX_LIST_ITEMS", 2)
    own = [board.decide("a", "one").id, board.decide("z", "two").id]
    with Board.open(location, agent="other") as other:
        for topic in "bcd":
            other.decide(topic, "theirs")
    assert board.turns.record("first").decisions == own


def test_secrets_are_scrubbed_and_long_text_keeps_both_ends(board):
    token = "ghp_" + "a1B2" * 9
    turn = board.turns.record(f"use {token}", errors=["start " + "word " * 9000 + f"{token} end"])
    assert token not in turn.model_dump_json()
    assert turn.errors[0].startswith("start") and turn.errors[0].endswith("end")
    assert "characters left out" in turn.errors[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_junk_and_a_half_written_line_are_passed_over(tmp_path, encoding, newline):
    junk = ["", "\0\0", "[" * 5000, "7", '{"type": []}', '{"type": "user", "message": 1}']
    text = newline.join([*LINES[2:5], *junk, *LINES[5:], LINES[0][:30]])
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert transcripts.last_turn(tmp_path / "t") == ACCOUNT


def test_only_the_end_of_a_transcript_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_TAIL_BYTES", 200)
    (tmp_path / "t").write_text("\n".join(LINES))
    assert transcripts.last_turn(tmp_path / "t")[:2] == (transcripts.UNKNOWN_PROMPT, "It passes.")


def test_what_is_no_transcript_is_refused(board, tmp_path):
    (tmp_path / "notes").write_text("hello")
    for name in ("notes", "missing", ".", "a\0b"):
        with pytest.raises(Invalid):
            board.turns.from_transcript(tmp_path / name)
    assert board.turns.list() == []
