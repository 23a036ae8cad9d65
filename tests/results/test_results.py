from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from blackboard import Board, Invalid, NotFound

LOG = "".join("KeyError: a.*b\n" if n == 500 else f"step {n} ok\n" for n in range(1, 1001))


def test_output_becomes_a_summary_and_comes_back_whole_by_lines_or_by_search(board):
    result = board.results.put(LOG, tool="make")
    for part in ("1,000 lines", "1: step 1 ok", "500: KeyError", "1000: step 1000 ok"):
        assert part in result.summary
    assert "step 77 " not in result.model_dump_json() + repr(list(board.events()))
    get = board.results.get
    assert get(result.ref) == LOG
    assert get(result, lines="2-3") == get(result, lines=(2, 3)) == "step 2 ok\nstep 3 ok"
    assert get(result, lines="-1") == get(result, lines="1000-") == "step 1000 ok"
    assert get(result, search="A.*B") == "500: KeyError: a.*b"
    assert get(result, search="step 99", lines="90-100") == "99: step 99 ok"
    assert get(result, max_chars=100).endswith("go on with lines=4-]")
    assert all(len(get(result, max_chars=most)) <= most for most in (0, 1, 40, 71, 90, 500))
    for lines in ("0", "5-2", "many", "1001"):
        with pytest.raises(Invalid):
            get(result, lines=lines)


def test_racing_writers_store_it_once(board, location):
    def put(agent):
        with Board.open(location, agent=agent) as own:
            return own.results.put(LOG).ref

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(put, "abc"))) == 1
    assert len(board.results.list()) == 1


@pytest.mark.local
def test_secrets_and_unstorable_characters_are_cleaned(board):
    token = "ghp_" + "a1B2" * 9
    text = board.results.get(board.results.put(f"a\0b\ud800c {token}"))
    assert text.startswith("a\ufffdb\ufffdc")
    assert token not in text
    assert board.results.get(board.results.put("")) == ""
    with pytest.raises(Invalid, match="32 MiB"):
        board.results.put("x" * 2**25)


def test_an_erased_result_is_gone_and_can_be_stored_again(board, location):
    first = board.results.put(LOG)
    board.erase(first, reason="Private")
    with pytest.raises(NotFound, match="erased"):
        board.results.get(first)
    files = [file for file in Path(location).rglob("*") if file.is_file()]
    assert not any(b"step 77 ok" in file.read_bytes() for file in files)
    assert "step" not in repr(list(board.events(types="result.>")))
    again = board.results.put(LOG)
    assert again.ref != first.ref
    assert board.results.get(again) == LOG


def test_the_text_is_in_no_listing_or_table(board):
    board.results.put(LOG)
    seen = [list(board.events(types="result.>"))]
    seen += [board.sql(f"FROM {table}").fetchall() for table in ("events", "results")]
    assert all("step 1 ok" in repr(rows) and "step 77 " not in repr(rows) for rows in seen)
