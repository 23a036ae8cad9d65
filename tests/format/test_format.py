"""The stored format is for ever. The golden files are never regenerated; cases are only added."""

import io
import json
from pathlib import Path

import pytest
from format.reader import Reader, entries_in

from blackboard import Board
from blackboard.kernel.index.replay import replaying
from blackboard.kernel.index.trimming import base
from blackboard.log.contract import FREE_LANE, Entry

HERE = Path(__file__).parent
GOLDEN = {
    path.stem: [json.loads(line) for line in path.read_bytes().splitlines()]
    for path in (HERE / "golden").glob("*.jsonl")
}


def expected(vector):
    return vector["case"], vector["accepted"], vector["position"], vector["digest"]


@pytest.mark.parametrize("name", GOLDEN)
def test_the_fold_meets_the_golden_vectors(name):
    with replaying(None) as replay:
        for sequence, vector in enumerate(GOLDEN[name], 1):
            view = replay.feed(
                [Entry(sequence, vector["time"], FREE_LANE, vector["entry"].encode())]
            )
            accepted = not view.query("SELECT 1 FROM set_aside WHERE sequence = ?", [sequence])
            reached = view.position, replay.progress.digest.hex()
            assert (vector["case"], accepted, *reached) == expected(vector)


@pytest.mark.parametrize("name", GOLDEN)
def test_a_reader_written_from_the_manual_meets_them_too(name):
    reader = Reader()
    for vector in GOLDEN[name]:
        accepted = reader.take(vector["entry"].encode(), vector["time"])
        assert (vector["case"], accepted, reader.position, reader.digest.hex()) == expected(vector)


def test_that_reader_agrees_with_a_real_board(board):
    board.decide("d", "y", supersedes=board.decide("d", "x", because=[board.observe("a", "é\t")]))
    board.state.put("n", {"a": [1]}, idempotency_key="k")
    board.export(file := io.BytesIO())
    reader = Reader()
    assert all(reader.take(line, 0) for line in file.getvalue().splitlines())
    assert (reader.phase, reader.digest.hex()) == ("live", board.status().digest)


def test_that_reader_follows_a_trimmed_board_from_its_segments(board, location, tmp_path):
    with Board.open(location, agent="owner") as owner:
        for _ in range(2):
            board.state.update("n", lambda value: value + 1, default=0)
            owner.trim(owner.head(), to=tmp_path / "cold")
    board.state.update("n", lambda value: 2)
    log, reader = board._session.replica.log, Reader()
    entries = [
        entry
        for segment in base.current(log).segments
        for entry in entries_in((tmp_path / "cold" / log.instance / segment.name).read_bytes())
    ]
    entries += [(e.time, [e.data]) for e in log.read(log.start().sequence, log.head().sequence)]
    assert all(reader.take(frame, time) for time, frames in entries for frame in frames)
    assert (reader.trims, reader.digest.hex()) == (2, board.status().digest)
