"""Running an agent for a call, from wherever the call's earlier attempts got to."""

from collections import Counter
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import Agent
from pydantic_ai.exceptions import UnexpectedModelBehavior, UsageLimitExceeded

from blackboard import Wake

from .conversation import Conversation
from .wrappers import ModelSteps, ToolSteps

_MAX_LABEL_CHARS = 100
_begun: WeakKeyDictionary[Wake, Counter[str]] = WeakKeyDictionary()
"""A handler may call several model agents, or one twice, and their steps need different names."""


async def output_of(
    agent: Agent[Any, Any],
    wake: Wake,
    prompt: str,
    *,
    instructions: str,
    label: str,
    quota: str | None,
) -> Any:
    """Run the agent, replaying the steps of earlier attempts, and give its output.

    A conversation that exceeds its retries or usage limits fails the attempt. The next attempt
    replays it to the same error, and then starts a new conversation.
    """
    begun, label = _begun.setdefault(wake, Counter()), label[:_MAX_LABEL_CHARS]
    begun[label] += 1
    label = _numbered(label, "#", begun[label])
    tries = count(1)
    while True:
        conversation = Conversation(wake, _numbered(label, ":try-", next(tries)), quota)
        try:
            result = await agent.run(
                prompt,
                instructions=instructions,
                usage=conversation.bill.usage,
                capabilities=[ModelSteps(conversation), ToolSteps(conversation)],
                infer_name=False,
            )
            return result.output
        except (UnexpectedModelBehavior, UsageLimitExceeded):
            if not conversation.is_all_replayed:
                raise
        finally:
            conversation.bill.pay_the_rest()


def _numbered(label: str, mark: str, number: int) -> str:
    return label if number == 1 else f"{label}{mark}{number}"
