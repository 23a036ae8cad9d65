import os
from pathlib import Path

import pytest
from support.forging import log_of

from blackboard import Board, Conflict, Invalid

CANARY = "CANARY-7f3a"


def holders(*folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return [path for path in files if CANARY.encode() in path.read_bytes()]


@pytest.mark.parametrize("padding", [0, 2_000_000], ids=["inline", "blob"])
@pytest.mark.usefixtures("few_tables")
def test_erased_content_is_gone_from_everywhere_and_stays_gone(board, location, tmp_path, padding):
    def write():
        data = {"secret": CANARY, "padding": "x" * padding}
        secrets = {"value": CANARY, "tags": [CANARY], "source": CANARY, "data": data}
        return board.observe("a", CANARY, about="q", idempotency_key="k", **secrets)

    seen = write()
    plan = board.decide("d", "kept", because=[seen])
    board.observe_many({"topic": "filler", "text": str(n)} for n in range(300))
    board.snapshot()
    folders = tmp_path, os.environ["BLACKBOARD_HOME"]
    assert holders(*folders)
    with Board.open(location) as live:
        past = live.at(seen.position)
        done = board.erase(seen, reason="a secret")
        assert (done.remaining is None) == (not log_of(board).remote)
        assert holders(*folders) == []
        assert write().erased
        board.rebuild()
        for view in (board, live, past):
            gone = view.get(seen)
            assert (gone.erased, gone.topic, gone.about, gone.text) == (True, "a", "q", "")
            rows = view.sql("select * from events, observations_at(3)").fetchall()
            assert CANARY not in repr([gone, list(view.events()), rows])
    assert board.get(plan).because == [seen.id]
    assert log_of(board).blobs.names("") == []
    board.export(tmp_path / "export.jsonl")
    board.copy(tmp_path / "copy")
    assert holders(*folders) == []
    assert board.verify().problems == []


def test_a_resent_commit_is_blanked_too(tmp_path):
    with Board.open(tmp_path / "b", create=True) as board:
        seen, log = board.observe("a", CANARY), log_of(board)
        [entry] = log.read(log.head().sequence - 1, log.head().sequence)
        log.append(entry.data)
        board.erase(seen, reason="a secret")
    assert holders(tmp_path) == []


def test_an_erasure_that_dies_before_purging_is_finished_by_the_next_reader(tmp_path, monkeypatch):
    with Board.open(tmp_path / "b", create=True) as board, monkeypatch.context() as patched:
        seen = board.observe("a", CANARY)
        patched.setattr(log_of(board), "rewrite", lambda entries: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            board.erase(seen, reason="a secret")
    assert holders(tmp_path)
    Board.open(tmp_path / "b").close()
    assert holders(tmp_path) == []


def test_erasing_one_record_leaves_those_that_replaced_it(board):
    old = board.decide("d", CANARY, reason=CANARY, rejected=[CANARY])
    new = board.decide("d", "kept", supersedes=old)
    board.erase(old, reason="a secret")
    assert CANARY not in repr(board.get(old))
    assert board.decisions() == [new]


def test_the_key_of_an_erased_write_serves_no_other(board):
    watch = board.watch(timeout=0)
    board.observe("a", "first")
    seen = board.observe("a", CANARY, idempotency_key="k")
    assert next(watch).text == "first"
    board.erase(seen, reason="a secret")
    assert next(watch).text == ""
    for other in (
        lambda: board.observe("b", "new", idempotency_key="k"),
        lambda: board.observe_many([{"topic": "a", "text": "new"}], idempotency_key="k"),
        lambda: board.decide("a", "new", idempotency_key="k"),
    ):
        with pytest.raises(Conflict, match="different request"):
            other()


def test_a_later_event_is_erased_with_its_record(board):
    task = board.tasks.claim(board.tasks.add("Rotate the key")).done(CANARY)
    with pytest.raises(Invalid, match=task.id):
        board.erase(board.events("task.done")[0], reason="a secret")
    board.erase(task, reason="a secret")
    assert CANARY not in repr([board.get(task), list(board.events())])
    assert board.verify().ok
