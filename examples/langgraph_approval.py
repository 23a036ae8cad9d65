"""A graph that waits for an answer. Run it once to ask, and again with the answer to finish."""

import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from blackboard import Board
from blackboard.langgraph import BlackboardSaver, BlackboardStore


class Release(TypedDict):
    change: str
    answer: str


def ask(state, runtime):
    answer = interrupt(f"Ship {state['change']!r}?")
    runtime.store.put(("releases",), state["change"], {"answer": answer})
    return {"answer": answer}


def build(board):
    builder = StateGraph(Release).add_node(ask).add_edge(START, "ask")
    return builder.compile(checkpointer=BlackboardSaver(board), store=BlackboardStore(board))


if __name__ == "__main__":
    with Board.open(agent="releaser", create=True) as board:
        graph, config = build(board), {"configurable": {"thread_id": "release"}}
        if sys.argv[1:]:
            print("{change}: {answer}".format(**graph.invoke(Command(resume=sys.argv[1]), config)))
        else:
            print(graph.invoke({"change": "Add an index"}, config)["__interrupt__"][0].value)
