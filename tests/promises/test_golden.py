"""What a release stored opens, whole, in every later one."""

import shutil
from contextlib import contextmanager

import pytest
from promises import golden
from promises.story import KEEPER, repeatable

from blackboard import Board, Conflict, Unavailable
from blackboard.kernel.catalog import TYPES


@pytest.fixture(scope="module", params=golden.names())
def name(request):
    return request.param


@pytest.fixture(scope="module")
def answers(name):
    return golden.answers(name)


@contextmanager
def opened(name, folder, agent="reader", without=()):
    """A copy, on a host that has never seen it."""
    copy = shutil.copytree(
        golden.FOLDER / name, folder / name, ignore=shutil.ignore_patterns(*without)
    )
    with golden.cold_storage_in(copy / "cold"), Board.open(copy / "board", agent=agent) as board:
        yield board


@pytest.fixture(scope="module")
def stored(name, tmp_path_factory):
    """A copy that tests only read."""
    with opened(name, tmp_path_factory.mktemp("golden")) as board:
        yield board


def assert_same(recorded, found):
    assert list(golden.differences(recorded, found)) == []


def test_every_type_of_event_is_on_a_golden_board():
    held = set().union(*map(golden.stored_types, golden.names()))
    missing = {(name, shape.VERSION) for name, shape in TYPES.items()} - held
    assert not missing, "Add a board that holds these. tests/promises/golden.py says how."


def test_it_opens_and_verifies_with_its_digest(stored, answers):
    assert golden.read_status(stored) == answers["status"]
    status, check = stored.status(), stored.verify(digest=answers["status"]["digest"])
    assert (status.unreadable, status.damaged, check.problems) == ([], [], [])
    assert status.set_aside == answers["set_aside"]


def test_every_event_and_record_reads_as_it_did(stored, answers):
    assert_same(answers["records"], golden.read_records(stored))


def test_blobs_and_graphs_read_as_they_did(stored, answers):
    assert_same(answers["content"], golden.read_content(stored))


def test_every_table_has_the_rows_that_it_had(stored, answers):
    changed = {}
    for table, rows in answers["tables"].items():
        if any(odd := golden.unmatched(rows, golden.read_table(stored, table))):
            changed[table] = odd
    assert changed == {}


def test_the_past_reads_as_it_did(stored, answers):
    for position, then in answers["past"].items():
        past = stored.at(int(position))
        assert_same(
            then, {"status": golden.read_status(past), "records": golden.read_records(past)}
        )


def test_it_is_searched(stored):
    assert stored.recall("last word")[0].text == "The last word"


def test_it_takes_new_writes_that_follow_from_the_old(name, answers, tmp_path):
    with opened(name, tmp_path, agent="scout") as board:
        assert board.state.update("counter", lambda old: old["n"] + 1).version == 3
        with pytest.raises(Conflict, match="SQLite"):
            board.decide("db.engine", "Paper")
        [lapsed] = [each for each in board.tasks.list() if each.title == "Design"]
        assert board.tasks.claim(lapsed).done("At last").status == "done"
        with Board.open(board.location, agent=KEEPER) as owner:
            assert owner.access.close().closed
        assert board.verify(digest=answers["status"]["digest"]).problems == []


def test_a_write_from_then_is_still_known_by_its_key(name, tmp_path):
    with opened(name, tmp_path, agent="scout") as board:
        [first] = board.events("retried")
        assert repeatable(board).id == first.id


def test_its_export_imports_to_the_same_board(name, answers, location):
    with Board.from_export(golden.FOLDER / name / "export.jsonl", location) as board:
        assert golden.read_status(board) == answers["status"]
        assert_same(answers["records"], golden.read_records(board))
        assert_same(answers["content"], golden.read_content(board))


@pytest.mark.parametrize(
    "trimmed", [each for each in golden.names() if (golden.FOLDER / each / "cold").exists()]
)
def test_what_is_in_force_is_read_from_a_base_with_no_cold_storage(trimmed, tmp_path):
    """Nothing can be folded again here, so the base's rows must load as they were written."""
    then = golden.answers(trimmed)
    records = {key: each for key, each in then["records"].items() if not key.startswith("event ")}
    with opened(trimmed, tmp_path, agent="scout", without=["cold"]) as board:
        assert golden.read_status(board) == then["status"]
        assert_same(records, golden.read_index(board))
        assert board.recall("Written before the fork")[0].topic == "origin"
        assert board.state.update("counter", lambda old: old["n"] + 1).version == 3
        with pytest.raises(Conflict, match="SQLite"):
            board.decide("db.engine", "Paper")
        [lapsed] = [each for each in board.tasks.ready() if each.title == "Design"]
        assert board.tasks.claim(lapsed).done("At last").status == "done"
        with pytest.raises(Unavailable, match="cold storage"):
            golden.read_index(board.at(10))


def test_the_comparison_allows_new_fields_and_nothing_else():
    recorded = {"a": {"tags": ["x"], "n": 1}}
    assert not any(golden.differences(recorded, {"a": {"tags": ["x"], "n": 1, "new": 2}}))
    for altered in ({}, {"a": {"tags": ["x"]}}, {"a": {"tags": ["x", "y"], "n": 1}}):
        assert any(golden.differences(recorded, altered))
    rows = [{"n": 1}, {"n": 2}]
    assert golden.unmatched(rows, [{"n": 2, "new": 0}, {"n": 1}]) == ([], [])
    assert golden.unmatched(rows, [{"n": 1}, {"n": 1}]) == ([{"n": 2}], [{"n": 1}])
