"""A graph on our saver beside LangGraph's SQLite saver, and our verbs beside its SQLite store."""

import uuid
from importlib.util import find_spec
from typing import TypedDict

from .harness import Result, each_of, in_turns, seconds


class Countdown(TypedDict):
    left: int
    document: str


def run(bench):
    if not (find_spec("langgraph") and find_spec("langgraph.checkpoint.sqlite")):
        yield Result("Beside LangGraph", "not run: it needs the `bench` extra")
        return
    yield from savers(bench, bench.sized(200))
    yield from stores(bench)


def beside(what, ours, theirs, peer):
    """Both of our logs sync each commit. SQLite in WAL mode does from `synchronous` = 2 up."""
    syncs = peer.conn.execute("PRAGMA synchronous").fetchone()[0] >= 2
    return Result(
        f"{what} (we sync each write; it {'does too' if syncs else 'does not'})",
        f"{ours * 1e3:,.2f} ms against {theirs * 1e3:,.2f} ms: {ours / theirs:.2f} times as long",
    )


def savers(bench, steps):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    from blackboard.langgraph import BlackboardSaver

    builder = StateGraph(Countdown).add_node("step", lambda state: {"left": state["left"] - 1})
    builder.add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: "step" if state["left"] else END)

    def running(saver, size):
        graph, start = builder.compile(checkpointer=saver), {"left": steps, "document": "x" * size}

        def once():
            config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": steps + 9}
            assert graph.invoke(start, config)["left"] == 0

        return lambda: [seconds(once)]

    with bench.board() as board, SqliteSaver.from_conn_string(f"{bench.folder}/saver.db") as peer:
        for size in (100, 100_000):
            times = in_turns(running(BlackboardSaver(board), size), running(peer, size), rounds=3)
            yield beside(f"{steps} steps with {size:,} bytes, beside SqliteSaver", *times, peer)


def stores(bench):
    from langgraph.store.sqlite import SqliteStore

    text = "A request to worker 7 took 911 ms while the pool was busy"
    with bench.board() as board, SqliteStore.from_conn_string(f"{bench.folder}/store.db") as peer:
        peer.setup()
        id = board.observe("latency", text).id
        peer.put(("latency",), id, {"text": text})
        pairs = {
            "`observe` beside SqliteStore's `put`": (
                lambda: board.observe("latency", text),
                lambda: peer.put(("latency",), uuid.uuid4().hex, {"text": text}),
            ),
            "`get` beside its `get`": (lambda: board.get(id), lambda: peer.get(("latency",), id)),
        }
        for what, pair in pairs.items():
            times = in_turns(*(each_of(work, bench.sized(40)) for work in pair), rounds=5)
            yield beside(what, *times, peer)
