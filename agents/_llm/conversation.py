"""One run of a pydantic-ai agent, whose model calls and tool calls are steps.

Steps are named by their place in it, as in `analysis:model-2` and `analysis:model-2:tool-1:search`.
A call that raises frees its name for the next, so a later attempt replays a fallback's answer and
does not repeat the failure.
"""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Literal

from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.tools import RunContext
from pydantic_core import PydanticSerializationError

from blackboard import Invalid, Wake

from .costs import Bill, cost_of, cost_of_attempts
from .stored import REFUSALS, decoded, encoded

_MAX_TOOL_NAME_CHARS = 40
_logger = logging.getLogger("blackboard")


class Conversation:
    def __init__(self, wake: Wake, label: str, quota: str | None) -> None:
        self.bill = Bill(wake)
        self._wake, self._label, self._quota = wake, label, quota
        self._responses = 0
        self._has_asked = False
        self._tool_steps: set[str] = set()
        self._running: set[asyncio.Future[None]] = set()

    @property
    def is_all_replayed(self) -> bool:
        """Whether there are responses, and all were replayed from earlier attempts."""
        return self._responses > 0 and not self._has_asked

    async def ask(
        self, messages: list[ModelMessage], request: Callable[[], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        """Make one model call as a step, and report its cost."""
        last = messages[-1] if messages else None

        async def paying() -> ModelResponse:
            self._has_asked = True
            try:
                response = await request()
            except FallbackExceptionGroup as failure:
                self.bill.pay(cost_of_attempts(failure.attempts))
                raise
            self.bill.pay(cost_of(response, last))
            return response

        name = f"{self._label}:model-{self._responses + 1}"
        response, how = await self._step(name, paying, self._quota)
        assert isinstance(response, ModelResponse)
        self._responses += 1
        if how == "replayed":
            self.bill.paid_before(cost_of(response, last))
        elif how == "unrecorded":  # the next attempt's answer may differ, and so may all after it
            self._label = uuid.uuid4().hex
        return response

    async def use(self, tool: str, ctx: RunContext[Any], call: Callable[[], Awaitable[Any]]) -> Any:
        """Make one tool call as a step."""

        async def answering() -> Any:
            try:
                return await call()
            except REFUSALS as refusal:
                return refusal
            finally:
                self.bill.pay_the_rest()

        self._tool_steps.add(name := self._tool_step(tool, ctx))
        self._running.add(ended := asyncio.get_running_loop().create_future())
        try:
            try:
                answer, _ = await self._step(name, answering)
            finally:
                self._running.remove(ended)
                ended.set_result(None)
        except Exception:
            self._tool_steps.remove(name)
            while self._running:  # or pydantic-ai would cancel them, and their work be lost
                await asyncio.wait(self._running)
            raise
        if isinstance(answer, REFUSALS):
            raise answer
        return answer

    def _tool_step(self, tool: str, ctx: RunContext[Any]) -> str:
        """Name a tool's step by its place in the model's response.

        The order in which tools start varies, and a provider's ids may be too long for a name.
        """
        responses = (each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
        ids = [call.tool_call_id for call in next(responses, ModelResponse([])).tool_calls]
        first = ids.index(ctx.tool_call_id) if ctx.tool_call_id in ids else len(ids)
        stem, tool = f"{self._label}:model-{self._responses}", tool[:_MAX_TOOL_NAME_CHARS]
        names = (f"{stem}:tool-{place}:{tool}" for place in count(first + 1))
        return next(name for name in names if name not in self._tool_steps)

    async def _step(
        self, name: str, work: Callable[[], Awaitable[Any]], quota: str | None = None
    ) -> tuple[Any, Literal["recorded", "unrecorded", "replayed"]]:
        """Run `work` as a step, and give its answer and what became of that.

        A new answer is not read back from JSON, since the agent's hooks may count on its type.
        """
        new = []

        async def run() -> Any:
            new.append(await work())
            return encoded(new[0])

        try:
            stored = await self._wake.step.aio(name, run, quota=quota)
        except (Invalid, PydanticSerializationError) as error:
            if not new:
                raise
            _logger.warning("%s is not recorded, so a retry will run it again. %s", name, error)
            return new[0], "unrecorded"
        return (new[0], "recorded") if new else (decoded(stored), "replayed")
