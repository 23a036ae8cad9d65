"""An OpenAI Agents SDK agent that remembers on a board. Argument: a prompt.

Run it as a file. In a checkout, `python -m` would import the project's `agents/` folder, which has
the same name as the SDK.
"""

import asyncio
import sys

from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from blackboard import Board


@function_tool
async def remember(wrapper: RunContextWrapper[Board], topic: str, text: str) -> str:
    """Keep a finding under a dotted topic such as incident.db."""
    return (await wrapper.context.observe.aio(topic, text)).id


@function_tool
async def recall(wrapper: RunContextWrapper[Board], query: str) -> str:
    """Find what any agent has kept."""
    return "\n".join(hit.text for hit in await wrapper.context.recall.aio(query))


agent = Agent(
    name="assistant",
    instructions="Recall before you answer. Remember what you learn.",
    tools=[remember, recall],
)


async def answer(board, prompt, model=None):
    config = RunConfig(model=model, tracing_disabled=True)
    return (await Runner.run(agent, prompt, context=board, run_config=config)).final_output


if __name__ == "__main__":
    with Board.open(agent="assistant", create=True) as board:
        print(asyncio.run(answer(board, sys.argv[1])))
