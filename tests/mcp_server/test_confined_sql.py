"""`query` reads the board, and nothing else."""

import pytest

from blackboard import Board, Invalid


@pytest.fixture
def board(tmp_path):
    with Board.open(tmp_path / "it's [a] board", agent="a", create=True) as board:
        yield board


def test_it_reads_segments_the_tail_and_the_past(board):
    board.observe_many({"topic": "a", "text": str(n)} for n in range(600))
    past = board.head()
    board.sql("from observations")
    board.observe("b", "late")
    query = f"select count(*), (select count(*) from observations_at({past})), ? from observations"
    assert board.query(query, params=["x"]).rows == [[601, 600, "x"]]


def test_all_but_one_select_over_the_board_is_refused(board, tmp_path):
    own, new = tmp_path / "own.csv", tmp_path / "new"
    own.write_text("a\nCANARY\n")
    for query, why in {
        "create table t as select 1": "single SELECT",
        f"attach '{new}'": "single SELECT",
        "set threads = 1": "single SELECT",
        "pragma version": "single SELECT",
        "select 1; select 2": "single SELECT",
        f"copy (select 1) to '{new}'": "single SELECT",
        f"select (select content from read_text('{own}'))": "not allowed",
        f"from '{own}'": "Permission",
        "select getenv('HOME')": "getenv",
    }.items():
        with pytest.raises(Invalid, match=why):
            board.query(query)
    assert not new.exists()


def test_rows_time_and_memory_are_bounded(board):
    answer = board.query("from range(1000000000000)", max_rows=2)
    assert (answer.rows, answer.truncated) == ([[0], [1]], True)
    with pytest.raises(Invalid, match="stopped after"):
        board.query(
            "select sum(a.range ^ b.range) from range(9999999) a, range(9999999) b", timeout=0.7
        )
    with pytest.raises(Invalid, match="memory"):
        board.query("select len(repeat('x', 3000000000))")
