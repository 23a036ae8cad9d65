"""The stock tables and views say what happened."""

import math
import os

import duckdb
import pytest

from blackboard import Team
from blackboard.analytics import segments


def test_activity_decisions_and_citations(alone):
    seen = alone.observe("db", "slow")
    first = alone.decide("db", "index", because=[seen.id])
    second = alone.decide("db", "cache", supersedes=first.id)
    counts = "select agent, topic, events, observations, decisions from "
    assert alone.sql(counts + "activity").fetchall() == [("tester", "db", 3, 1, 2)]
    assert alone.sql(f"{counts} activity_at({seen.position})").fetchone()[2:] == (1, 1, 0)
    query = "select number, choice, previous_choice, stood_for from decision_timeline order by 1"
    stood = second.recorded_at - first.recorded_at
    assert alone.sql(query).fetchall() == [(1, "index", None, stood), (2, "cache", "index", None)]
    cited = alone.sql("select id, relation, cited from citations").fetchall()
    assert cited == [(first.id, "because", seen.id)]
    alone.erase(seen, reason="private")
    assert alone.sql("select record, reason from erasures").fetchall() == [(seen.id, "private")]
    assert ("tester",) in alone.sql("select name from keys").fetchall()


def test_a_teams_run_in_the_catalog(alone):
    team = Team("ops")

    @team.agent(on="ping", max_depth=3)
    def left(wake):
        wake.observe("pong", "t")

    @team.agent(on="pong", max_depth=3)
    def right(wake):
        wake.observe("ping", "t")

    @team.agent(on="pong", max_attempts=1)
    def clumsy(wake):
        raise RuntimeError

    root = alone.observe("ping", "t")
    team.run(alone, until_idle=True)
    with duckdb.connect(alone.snapshot().catalog, read_only=True) as catalog:

        def rows(query):
            return catalog.execute(query).fetchall()

        assert rows("select root, started_by, stopped from cascades") == [(root.id, "tester", True)]
        assert rows(f"from cascades_at({root.position})") == []
        assert rows(f"from causal_chains_at({root.position})") == []
        longest = "select agents, path[1] from causal_chains where topic = 'pong' and depth = 3"
        assert rows(longest) == [(["tester", "left", "right", "left"], root.id)]
        assert rows("from streaks order by 1") == [
            ("clumsy", 2, 2),
            ("left", 0, 0),
            ("right", 0, 0),
        ]
        assert rows("select count(*) from activations where status = 'failed'") == [(2,)]
        assert rows("select count(*) from subscriptions") == [(3,)]
        assert rows("select subscription from parked where reason = 'cascade'") == [("right",)]


@pytest.mark.usefixtures("few_tables")
def test_frequent_snapshots_leave_few_files(alone, tmp_path):
    """Snapshots come within the grace period, so the newest files are always fresh."""
    for _ in range(7):
        for path in tmp_path.glob("**/analytics/**/*"):
            aged = path.stat().st_mtime - segments.GRACE_SECONDS / 2
            os.utime(path, (aged, aged))
        alone.observe("a", "t")
        alone.snapshot()
    assert len(list(tmp_path.glob("**/editions/*"))) <= 3
    held = [len(list(table.glob("*.parquet"))) for table in tmp_path.glob("**/analytics/*/*-*")]
    assert 0 < max(held) <= 3 * math.log2(alone.head())
    assert sorted(held)[len(held) // 2] <= 3


@pytest.mark.usefixtures("few_tables")
def test_a_snapshot_of_an_unchanged_board_writes_nothing(alone, tmp_path):
    assert alone.snapshot() == alone.snapshot()
    assert len(list(tmp_path.glob("**/editions/*"))) == 1
