"""A pydantic-ai agent that remembers on a board. Arguments: a model's name and a prompt."""

import sys

from pydantic_ai import Agent, RunContext

from blackboard import Board

agent = Agent(deps_type=Board, instructions="Recall before you answer. Remember what you learn.")


@agent.tool
async def remember(context: RunContext[Board], topic: str, text: str) -> str:
    """Keep a finding under a dotted topic such as incident.db."""
    return (await context.deps.observe.aio(topic, text)).id


@agent.tool
async def recall(context: RunContext[Board], query: str) -> list[str]:
    """Find what any agent has kept."""
    return [hit.text for hit in await context.deps.recall.aio(query)]


if __name__ == "__main__":
    with Board.open(agent="assistant", create=True) as board:
        print(agent.run_sync(sys.argv[2], model=sys.argv[1], deps=board).output)
