"""A user's read models, installed by entry point."""

import duckdb
import pytest

from blackboard import Board, Invalid

LENGTHS = """
    from blackboard.projections import Column, Table

    def rows(source, after):
        for event in source.event_rows(after):
            if event["text"]:
                yield {"position": event["position"], "size": len(event["text"]) * FACTOR}

    columns = [Column("position", "BIGINT"), Column("size", "BIGINT")]
    lengths = Table("lengths", "How long each text is.", columns, rows, append_only=True)
"""


def test_views_stand_on_tables_and_views_now_and_in_the_past(board, install):
    install(
        {
            "lengths.py": LENGTHS.replace("FACTOR", "1"),
            "doubled.sql": "select 2 * n as n from total; -- twice",
            "total.sql": "-- All text.\nwith t as (from lengths) select sum(size) n from t;",
        }
    )
    first = board.observe("a", "abc")
    board.observe("a", "de")
    query = f"select (from doubled), (from doubled_at({first.position}))"
    assert board.sql(query).fetchall() == [(10, 6)]
    assert board.at(first.position).sql(query).fetchall() == [(6, 6)]
    with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
        assert catalog.execute(query).fetchall() == [(10, 6)]
    [total] = [table for table in board.tables() if table.name == "total"]
    assert (total.description, total.columns[0].name) == ("All text.", "n")


def test_a_changed_definition_is_built_again(board, location, install):
    board.observe("a", "abc")
    for factor in (1, 2):
        install({"lengths.py": LENGTHS.replace("FACTOR", str(factor))})
        with Board.open(location) as again:
            again.snapshot()
            assert again.sql("select size from lengths").fetchall() == [(3 * factor,)]


def test_a_broken_read_model_harms_no_other(board, install):
    install(
        {
            "lengths.py": LENGTHS.replace("FACTOR", "1 / 0"),
            "unloadable.py": "raise RuntimeError('no good')",
            "misspelt.sql": "select nothing from events",
            "circle.sql": "from circle",
            "events.sql": "select 1",
        }
    )
    board.observe("a", "abc")
    assert board.sql("select count(*) lengths from events").fetchone() == (board.head(),)
    reasons = {"lengths": "ZeroDivision", "unloadable": "no good", "misspelt": "nothing"}
    for name, reason in reasons.items():
        with pytest.raises(Invalid, match=f"{name} is broken.*{reason}"):
            board.sql(f"from {name}")
    snapshot = board.snapshot()
    assert set(snapshot.problems) == {*reasons, "circle", "events"}
    with duckdb.connect(snapshot.catalog, read_only=True) as catalog:
        assert catalog.execute("select text from observations").fetchall() == [("abc",)]
