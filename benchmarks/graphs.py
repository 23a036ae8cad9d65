"""A graph on our saver beside LangGraph's SQLite saver, each with the default durability."""

import random
import uuid
from typing import TypedDict

from .harness import Result, each_of, in_turns
from .machine import board_syncs, in_words, sqlite_syncs

MOST_TIMES = {"embedded": 1.2, "jetstream": 1.6}
SMALL = "100 bytes of state"
STATES = {
    SMALL: (100, False),
    "100 KB that does not change": (100_000, False),
    "100 KB that each step changes": (100_000, True),
}


class Countdown(TypedDict):
    left: int
    document: str


def run(bench):
    try:
        from langgraph.checkpoint.sqlite import SqliteSaver

        from blackboard.langgraph import BlackboardSaver
    except ImportError as error:
        yield Result(
            "LangGraph's SqliteSaver", f"not run, since it needs the `bench` extra: {error}"
        )
        return
    steps, file = bench.sized(200), bench.folder / "saver.db"
    with bench.board() as board, SqliteSaver.from_conn_string(str(file)) as peer:
        for state, shape in STATES.items():
            most = MOST_TIMES[bench.log] if state == SMALL else None
            if bench.quick and not most:
                continue
            contestants = (
                running(saver, steps, *shape) for saver in (BlackboardSaver(board), peer)
            )
            ours, theirs = in_turns(*contestants, rounds=5)
            yield Result(
                f"a graph of {steps} steps with {state}, against SqliteSaver",
                f"{ours * 1e3:,.0f} ms against {theirs * 1e3:,.0f} ms: {ours / theirs:.2f} times",
                f"at most {most} times" if most else "",
                most and ours <= most * theirs,
            )
        yield Result("whether our saver syncs each write", in_words(board_syncs(bench, board)))
        yield Result("whether SqliteSaver syncs each write", in_words(sqlite_syncs(file)))


def running(saver, steps, size, changing):
    from langgraph.graph import END, START, StateGraph

    def step(state):
        edited = {"document": state["document"][1:] + "x"} if changing else {}
        return {"left": state["left"] - 1, **edited}

    def once():
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": steps + 9}
        start = {"left": steps, "document": random.randbytes(size // 2).hex()}
        assert graph.invoke(start, config)["left"] == 0

    builder = StateGraph(Countdown).add_node("step", step).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: "step" if state["left"] else END)
    graph = builder.compile(checkpointer=saver)
    return each_of(once, 1)
