"""Items that expire: by the log's time, never earlier than in LangGraph, and with few writes."""

import asyncio
import os
import random
import subprocess
import sys
import time

import pytest
from langgraph.store.base import PutOp
from support import released
from support.thin import host_of

from blackboard import Board, Invalid
from blackboard.features.graphs.model import GraphItemDeleted, GraphItemTimed
from blackboard.langgraph import BlackboardStore

U = ("u",)


@pytest.fixture(params=["embedded", pytest.param("thin", marks=pytest.mark.thin)])
def timed(request, tmp_path, clock):
    is_thin = request.param == "thin"
    location = request.getfixturevalue("served_location") if is_thin else tmp_path / "timed"
    with Board.open(location, agent="tester", create=True, clock=clock) as board:
        yield board


def position(board):
    return host_of(board)._session.view().position


def test_an_expired_item_is_gone_before_any_sweep(board):
    index = {"embed": lambda texts: [[1, len(text)] for text in texts]}
    store = BlackboardStore(board, index=index, ttl={"default_ttl": 0.0005})
    store.put(("brief",), "k", {"n": 1})
    store.put(U, "kept", {"n": 2}, ttl=None)
    asyncio.run(store.aput(U, "long", {"n": 3}, ttl=60))
    time.sleep(0.06)
    assert store.get(("brief",), "k") is None
    assert store.list_namespaces() == [U]
    for reader in (store, BlackboardStore(board)):
        for query in (None, "n"):
            assert [item.key for item in reader.search((), query=query)] == ["kept", "long"]
    assert [store.sweep_ttl(), store.sweep_ttl()] == [1, 0]
    rows = board.sql("select name, ttl_minutes, expires_at is null from graph_items order by 1")
    assert rows.fetchall() == [("kept", None, True), ("long", 60, False)]


def test_reads_extend_a_life_with_few_writes(timed, clock):
    store = BlackboardStore(timed, ttl={"default_ttl": 100})
    store.put(U, "read", {})
    store.put(U, "unread", {})
    put, before = store.get(U, "read", refresh_ttl=False), position(timed)
    for _ in range(99):
        clock.advance("1m")
        assert store.get(U, "read") == put
    assert 9 <= position(timed) - before <= 10
    assert len(store.search(U, refresh_ttl=False)) == 2
    past = BlackboardStore(timed.at(position(timed)))
    clock.advance("1m")
    assert [item.key for item in store.search(U, refresh_ttl=False)] == ["read"]
    assert len(past.search(U)) == 2
    store.put(U, "unread", {})
    assert store.get(U, "unread").created_at == clock()


@pytest.mark.parametrize("seed", [1, 2])
def test_it_expires_no_earlier_than_langgraph_and_at_most_a_tenth_later(timed, clock, seed):
    """LangGraph's rule: an item lasts its ttl from its last put or refreshing read."""
    chance, now, lives = random.Random(seed), 0, {}
    store = BlackboardStore(timed, ttl={"default_ttl": 10, "refresh_on_read": seed == 1})
    for _ in range(200):
        clock.advance(step := chance.choice([1, 20, 90]))
        now, key, refresh = now + step, chance.choice("abcd"), chance.choice([None, True, False])
        if (roll := chance.random()) < 0.2:
            given = chance.choice([{}, {"ttl": 2.5}, {"ttl": 4}])
            store.put(U, key, {}, **given)
            lives[key] = now, given.get("ttl", 10) * 60
            continue
        if roll < 0.3:
            store.sweep_ttl()
        if roll < 0.7:
            asked, found = [key], [key] if store.get(U, key, refresh_ttl=refresh) else []
        else:
            asked, found = "abcd", [item.key for item in store.search(U, refresh_ttl=refresh)]
        for key in asked:
            used, ttl = lives.get(key, (0, 0))
            assert now - used < ttl * 1.1 if key in found else now - used >= ttl
            if key in found and (seed == 1 if refresh is None else refresh):
                lives[key] = now, ttl


@pytest.mark.local
def test_a_late_sweep_or_renewal_leaves_a_newer_value_alone(timed, clock):
    store = BlackboardStore(timed)
    store.put(U, "k", {"n": 1}, ttl=1)
    old = store._storage.read().get(U, "k").id
    store.put(U, "k", {"n": 2}, ttl=2)
    where = {"namespace": U, "name": "k"}
    late = (
        GraphItemDeleted(**where, if_expired=True),
        GraphItemTimed(**where, renews=old, minutes=9),
    )
    store._storage.write([late])
    assert store.get(U, "k", refresh_ttl=False).value == {"n": 2}
    clock.advance("2m")
    assert store.get(U, "k") is None


@pytest.mark.slow
def test_a_batch_that_takes_several_commits_keeps_each_item_with_its_ttl(timed):
    count = 6001
    BlackboardStore(timed).batch([PutOp(U, f"{n:0400}", {}, ttl=5) for n in range(count)])
    sql = "SELECT count(*), count(DISTINCT last), sum(type = 'graph.item_put' AND position = last)"
    [(events, commits, parted)] = timed._session.view().query(
        f"{sql} FROM events WHERE type LIKE 'graph.%'"
    )
    assert (events, commits > 1, parted) == (2 * count, True, 0)


def test_the_sweeper_runs_until_it_is_stopped_cancelled_or_the_board_closes(timed):
    store = BlackboardStore(timed, ttl={"sweep_interval_minutes": 0.0001})
    store.put(U, "k", {}, ttl=-1)
    before, ended = position(timed), store.start_ttl_sweeper()
    assert store.start_ttl_sweeper() is ended
    while position(timed) == before:
        time.sleep(0.005)
    assert store.stop_ttl_sweeper()
    assert ended.done()
    assert store.sweep_ttl() == 0
    assert store.start_ttl_sweeper(60).cancel()
    ended = store.start_ttl_sweeper()
    timed.close()
    assert ended.result(10) is None


def test_bad_times_and_settings_write_nothing(timed):
    store = BlackboardStore(timed)
    for ttl in ("5", float("nan"), float("inf"), 10**400, True):
        with pytest.raises(Invalid, match="minutes"):
            store.batch([PutOp(U, "fine", {}), PutOp(U, "bad", {}, ttl=ttl)])
    assert store.search(()) == []
    for ttl in (5, {"default": 5}, {"default_ttl": "1h"}, {"sweep_interval_minutes": -1}):
        with pytest.raises(Invalid):
            BlackboardStore(timed, ttl=ttl)


RELEASED = """
import sys, blackboard, blackboard.langgraph
with blackboard.Board.open(sys.argv[1], agent="tester") as board:
    store = blackboard.langgraph.BlackboardStore(board)
    assert not store.supports_ttl
    found = {item.key: item.value["ttl"] for item in store.search(())}
    assert found == {"plain": None, "timed": 60, "swept": 0}
    store.put(("u",), "plain", {"by": "release"})
    store.put(("u",), "timed", {"by": "release"})
"""


def test_the_release_reads_and_writes_these_items_as_if_none_expired(tmp_path):
    (site := tmp_path / "site").mkdir()
    env = {**os.environ, "PYTHONPATH": str(released.install(site))}
    with Board.open(tmp_path / "board", agent="tester", create=True) as board:
        store = BlackboardStore(board, index={"embed": lambda texts: [[1]] * len(texts)})
        for key, ttl in {"plain": None, "timed": 60, "swept": 0, "deleted": None}.items():
            store.put(U, key, {"ttl": ttl}, ttl=ttl)
        store.delete(U, "deleted")
        assert store.get(U, "timed")
        assert store.sweep_ttl() == 1
        command = [sys.executable, "-c", RELEASED, board.location]
        subprocess.run(command, env=env, cwd=site, check=True)
        assert [item.value for item in store.search(U, query="x")] == [{"by": "release"}] * 2
