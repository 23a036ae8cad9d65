"""The examples, with scripted models that remember, recall and repeat what they recalled."""

import asyncio
import json
import runpy
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FINDING = "The pool is exhausted"
CALLS = [("remember", {"topic": "incident.db", "text": FINDING}), ("recall", {"query": "pool"})]
pytestmark = pytest.mark.parametrize("location", ["embedded"], indirect=True)


def example(name):
    return runpy.run_path(str(CHECKOUT / "examples" / name))


def test_pydantic_ai(board):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    calls = [ToolCallPart(*call) for call in CALLS]

    def reply(messages, info):
        part = calls.pop(0) if calls else TextPart(messages[-1].parts[0].content[0])
        return ModelResponse(parts=[part])

    agent = example("pydantic_ai_memory.py")["agent"]
    assert asyncio.run(agent.run("Why?", model=FunctionModel(reply), deps=board)).output == FINDING
    assert [event.text for event in board.events("incident.db")] == [FINDING]


def test_openai_agents(board, monkeypatch):
    # The checkout's own `agents` folder would hide the SDK.
    monkeypatch.setattr(sys, "path", [p for p in sys.path if Path(p).resolve() != CHECKOUT])
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    from openai.types import responses

    from agents import Model, ModelResponse, Usage

    calls = [
        responses.ResponseFunctionToolCall(
            type="function_call", call_id=name, name=name, arguments=json.dumps(arguments)
        )
        for name, arguments in CALLS
    ]

    def saying(text):
        part = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        return responses.ResponseOutputMessage(
            id="1", type="message", role="assistant", status="completed", content=[part]
        )

    class Scripted(Model):
        stream_response = None

        async def get_response(self, system_instructions, input, *args, **options):
            item = calls.pop(0) if calls else saying(input[-1]["output"])
            return ModelResponse(output=[item], usage=Usage(), response_id=None)

    answer = example("openai_agents_memory.py")["answer"]
    assert asyncio.run(answer(board, "Why?", Scripted())) == FINDING
    assert [event.text for event in board.events("incident.db")] == [FINDING]
