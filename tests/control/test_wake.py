"""What a handler writes: staged or at once, and always with its cause."""

import json
import os

import pytest
from support import warm

from blackboard import Board, Invalid, Team


def run(board, handler, **options):
    team = Team("ops")
    team.agent(on="in", name="helper", **options)(handler)
    return team.run(board, until_idle=True)


def test_staged_writes_build_on_each_other_and_land_with_the_acknowledgement(board):
    made, visible = [], []

    def handler(wake):
        first = wake.observe("out", "first")
        direct = wake.board.observe("direct", "at once")
        second = wake.observe("out", "second", supports=[first, direct])
        plan = wake.decide("out", "a", because=[second])
        better = wake.decide("out", "b", supersedes=plan)
        made.extend([first, second, plan, better, wake.publish("out", {"n": 1})])
        visible.extend(event.topic for event in board.events())

    board.observe("in", "x")
    run(board, handler)
    [finished] = board.events(types="activation.finished")
    assert visible == ["in", "direct"]
    assert [event.id for event in board.events("out")] == [record.id for record in made]
    assert board.get(made[1]).supports == [made[0].id, board.events("direct")[0].id]
    assert [decision.choice for decision in board.decisions()] == ["b"]
    assert (made[4].data, made[4].depth) == ({"n": 1}, 1)
    assert len(board.at(finished.position - 1).events("out")) == 0
    assert len(board.at(finished.position).events("out")) == 5


def test_what_is_staged_is_decided_again_at_the_commit(board):
    def handler(wake):
        wake.observe("out", "never seen")
        wake.decide("plan", "mine")
        board.decide("plan", "theirs")

    board.observe("in", "x")
    assert run(board, handler, max_attempts=1).parked == 1
    assert [decision.choice for decision in board.decisions()] == ["theirs"]
    assert len(board.events("out")) == 0
    assert "plan is settled" in board.events(types="trigger.parked")[0].text


def test_a_refusal_reaches_the_handler_and_spoils_nothing_else(board):
    wakes = []

    def handler(wake):
        wakes.append(wake)
        with pytest.raises(Invalid, match="confidence"):
            wake.observe("out", "bad", confidence=2)
        with pytest.raises(Invalid, match="idempotency_key"):
            wake.observe("out", "bad", idempotency_key="k")
        wake.observe("out", "good")

    board.observe("in", "x")
    run(board, handler)
    with pytest.raises(Invalid, match="has returned"):
        wakes[0].observe("out", "late")
    assert [event.text for event in board.events("out")] == ["good"]


def test_every_way_of_writing_has_the_deepest_event_as_its_cause(board, location):
    child = "import blackboard; blackboard.Board.open().observe('out', 'child')"

    async def handler(wake):
        wake.observe("out", "staged")
        await wake.board.observe.aio("out", "direct")
        with Board.open(location, agent="other") as other:
            other.observe("out", "other board")
        warm.run("-c", child, env=wake.env)

    board.observe("in", "shallow")
    relay = Team("relay")
    relay.agent(on="seed", name="relay")(lambda wake: wake.observe("in", "deep"))
    board.observe("seed", "x")
    relay.run(board, until_idle=True)
    board.observe("in", "shallow")
    run(board, handler, batch=10)
    out, deep = board.events("out"), board.events("in")[1]
    assert [event.agent for event in out] == ["helper", "other", "helper", "helper"]
    assert {(event.cause, event.depth) for event in out} == {(deep.id, 2)}
    assert len({event.run for event in out if event.agent == "helper"} - {None}) == 1
    assert board.events(after=board.observe("later", "x").position - 1)[0].cause is None


TRACED = """
import json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from blackboard import Board, Team

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
board, team = Board.open(), Team("ops")
team.agent(on="in", name="helper")(lambda w: w.observe("out", w.env["TRACEPARENT"]))
{}
found = [span for span in spans.get_finished_spans() if span.name == "invoke_agent"]
print(json.dumps([format(span.parent.span_id, "016x") for span in found]))
"""


def test_one_trace_follows_a_cause_across_processes(board, location):
    def traced(line):
        env = os.environ | {"BLACKBOARD": location}
        return json.loads(warm.run("-c", TRACED.format(line), env=env).stdout)

    traced("board.observe('in', 'x')")
    parents = traced("team.run(board, until_idle=True)")
    cause, reaction = board.events()
    _, trace, span, _ = cause.trace.split("-")
    assert parents == [span]
    assert reaction.trace.split("-")[1] == reaction.text.split("-")[1] == trace
