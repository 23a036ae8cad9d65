"""The capabilities that send a run's model calls and tool calls through a `Conversation`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import RunContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from .conversation import Conversation
from .costs import cost_of


@dataclass
class ModelSteps(AbstractCapability[Any]):
    conversation: Conversation

    def get_ordering(self) -> CapabilityOrdering:
        """Outermost, since another wrapper may answer without calling those inside it."""
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _Model(model, self.conversation)


@dataclass
class ToolSteps(AbstractCapability[Any]):
    conversation: Conversation

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, since other wrappers keep state and must see replayed calls too."""
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self.conversation)


class _Model(WrapperModel):
    def __init__(self, wrapped: Model, conversation: Conversation) -> None:
        super().__init__(wrapped)
        self._conversation = conversation

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = partial(self.wrapped.request, messages, model_settings, model_request_parameters)
        return await self._conversation.ask(messages, request)

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        request = partial(self.wrapped.compact_messages, request_context, instructions=instructions)
        return await self._conversation.ask([], request)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """The step reads the whole stream, and listeners hear it afterwards."""

        async def request() -> ModelResponse:
            async with self.wrapped.request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as stream:
                try:
                    async for _ in stream:
                        pass
                except BaseException:
                    self._conversation.bill.pay(cost_of(stream.get()))
                    raise
            return stream.get()

        response = await self._conversation.ask(messages, request)
        _, parameters = self.wrapped.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=parameters, replay_events=True
        )


@dataclass
class _Toolset(WrapperToolset[Any]):
    conversation: Conversation

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        return await self.conversation.use(name, ctx, call)
