"""LangGraph's conformance suite, and real graphs, on the saver."""

import asyncio
import operator
import random
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.test_utils import generate_checkpoint, generate_config
from langgraph.graph import END, START, StateGraph
from support.thin import host_of
from support.third_kind import embedded_and_thin

from blackboard import Conflict, Invalid, NotFound, Unavailable
from blackboard.features.graphs.verbs import saves, shared_commits
from blackboard.langgraph import BlackboardSaver

EXAMPLES = Path(__file__).parents[2] / "examples"
THREAD = {"configurable": {"thread_id": "t 1.*"}, "recursion_limit": 2000}


class Counting(TypedDict):
    document: str
    left: int
    seen: Annotated[list, operator.add]


def countdown(saver, shape=Counting, step=lambda state: {"left": state["left"] - 1}):
    builder = StateGraph(shape).add_node("step", step).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: "step" if state["left"] else END)
    return builder.compile(checkpointer=saver)


def stored(board):
    return host_of(board)._session.view().query("SELECT sum(length(content)) FROM events")[0][0]


def test_all_of_the_conformance_suite_passes(board):
    @checkpointer_test(name="BlackboardSaver")
    async def saver():
        yield BlackboardSaver(board)

    results = asyncio.run(validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def test_writes_may_come_first_and_each_call_is_one_commit(board):
    saver = BlackboardSaver(board)
    saver.put(generate_config("other"), generate_checkpoint(), {}, {})
    before = len(list(host_of(board)._session.view().commits()))
    made = generate_checkpoint(channel_values={"a": 1, "b": [2]}, channel_versions={"a": 1, "b": 1})
    saver.put_writes(generate_config("t", checkpoint_id=made["id"]), [("a", 3), ("b", b"4")], "job")
    saver.put(generate_config("t"), made, {}, {"a": 1})
    found = saver.get_tuple(generate_config("t"))
    assert found.checkpoint == made
    assert found.pending_writes == [("job", "a", 3), ("job", "b", b"4")]
    assert len(list(host_of(board)._session.view().commits())) == before + 2


@pytest.mark.parametrize("lands", [True, False])
def test_writes_ride_with_the_next_checkpoint_and_outlive_its_failure(board, monkeypatch, lands):
    saver, made = BlackboardSaver(board), generate_checkpoint()
    first = saver.put(generate_config("t"), made, {}, {})
    before, save = len(list(host_of(board)._session.view().commits())), saves.save

    def failing(session, events):
        if len(events) > 1:
            raise Unavailable("The disk is full.", "Make room.")
        save(session, events)

    monkeypatch.setattr(saves, "save", save if lands else failing)
    monkeypatch.setattr(shared_commits, "LINGER_SECONDS", 60)
    saver._storage._commits._overlapping = True
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(saver.put_writes, first, [("a", 1)], "job")
        while not saver._storage._commits._waiting:
            assert not wait([writing], 0.001).done
        with nullcontext() if lands else pytest.raises(Unavailable):
            saver.put(first, generate_checkpoint(), {}, {})
        writing.result()
    assert saver.get_tuple(first).pending_writes == [("job", "a", 1)]
    assert len(list(host_of(board)._session.view().commits())) == before + 1


def test_every_step_of_a_run_keeps_its_writes(board):
    graph = countdown(BlackboardSaver(board))
    graph.invoke({"document": "", "left": 40}, THREAD)
    steps = [each.tasks[0].result for each in graph.get_state_history(THREAD) if each.tasks]
    assert steps[:-1] == [{"left": left} for left in range(40)]


@embedded_and_thin
def test_the_later_write_is_latest_whatever_its_clock_said(board):
    saver, slow, fast = BlackboardSaver(board), generate_checkpoint(), generate_checkpoint()
    saver.put(saver.put(generate_config("t"), fast, {}, {}), slow, {}, {})
    assert saver.get(generate_config("t"))["id"] == slow["id"] < fast["id"]


@pytest.mark.parametrize("steps", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_an_unchanged_channel_is_stored_once_and_pruning_frees_the_rest(board, steps):
    saver, document = BlackboardSaver(board), random.Random(1).randbytes(50_000).hex()
    graph = countdown(saver)
    graph.invoke({"document": document, "left": steps}, THREAD)
    # The input, the first task's write of it, and the channel; each a third larger as base64.
    assert stored(board) < 3 * 134_000 + steps * 2000
    saver.prune(["t 1.*"])
    assert stored(board) < 140_000
    assert len(list(graph.get_state_history(THREAD))) == 1
    assert graph.invoke({"left": 2}, THREAD)["document"] == document
    assert board.verify().problems == []


@embedded_and_thin
def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(board):
    DeltaChannel = pytest.importorskip("langgraph.channels.delta").DeltaChannel  # from 1.2

    class Deltas(TypedDict):
        left: int
        seen: Annotated[list, DeltaChannel(lambda old, writes: sum(writes, old or []))]

    saver = BlackboardSaver(board)
    graph = countdown(saver, Deltas, lambda s: {"left": s["left"] - 1, "seen": [s["left"]]})
    asyncio.run(graph.ainvoke({"left": 3}, THREAD))
    saver.prune(["t 1.*"])
    assert graph.get_state(THREAD).values["seen"] == [3, 2, 1]


@embedded_and_thin
def test_branches_keep_their_own_values_and_sql_reads_them(board):
    graph = countdown(BlackboardSaver(board, erase=False))
    graph.invoke({"document": "first", "left": 1}, THREAD)
    start = graph.get_state(THREAD).config
    forks = [graph.update_state(start, {"document": text}) for text in ("one", "two")]
    assert [graph.get_state(fork).values["document"] for fork in forks] == ["one", "two"]
    sql = """select t.thread, c.metadata->>'source' from graph_threads t
        join graph_checkpoints c on c.checkpoint = t.latest"""
    assert board.sql(sql).fetchall() == [("t 1.*", "update")]
    past = board.at(board.head())
    graph.checkpointer.delete_thread("t 1.*")
    assert board.sql(sql).fetchall() == []
    assert countdown(BlackboardSaver(past)).get_state(THREAD).values["document"] == "two"


def test_five_megabytes_come_back_and_deleting_erases_them(board):
    saver, big = BlackboardSaver(board), random.Random(1).randbytes(5_000_000)
    made = generate_checkpoint(channel_values={"a": big}, channel_versions={"a": 1})
    saver.put(generate_config("t"), made, {}, {"a": 1})
    assert saver.get(generate_config("t")) == made
    past = board.at(board.head())
    saver.delete_thread("t")
    with pytest.raises(NotFound, match="erased"):
        BlackboardSaver(past).get(generate_config("t"))


@embedded_and_thin
def test_bad_requests_are_refused(board):
    saver = BlackboardSaver(board)
    saver.put(generate_config("t"), generate_checkpoint(), {}, {})
    head = board.head()
    for wrong in (lambda: saver.prune("t"), lambda: saver.prune(["t"], strategy="all")):
        with pytest.raises(Invalid):
            wrong()
    with pytest.raises(Conflict):
        saver.copy_thread("t", "t")
    assert board.head() == head


@pytest.mark.parametrize(
    "location", ["embedded", pytest.param("jetstream", marks=pytest.mark.slow)], indirect=True
)
def test_an_interrupted_graph_resumes_in_another_process(board, monkeypatch):
    example = EXAMPLES / "langgraph_approval.py"
    graph = runpy.run_path(str(example))["build"](board)
    config = {"configurable": {"thread_id": "release"}}
    assert "__interrupt__" in graph.invoke({"change": "Add an index"}, config)
    monkeypatch.setenv("BLACKBOARD", board.location)
    said = subprocess.check_output([sys.executable, example, "yes"], text=True)
    assert said == "Add an index: yes\n"
    assert graph.get_state(config).next == ()
    assert graph.store.get(("releases",), "Add an index").value == {"answer": "yes"}


def test_without_the_extra_the_error_names_it(monkeypatch):
    for name in list(sys.modules):
        if name.startswith("blackboard.") and "langgraph" in name:
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "langgraph.checkpoint.base", None)
    with pytest.raises(ModuleNotFoundError, match="pip install 'langgraph>="):
        __import__("blackboard.langgraph")
