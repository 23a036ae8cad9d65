"""Running a batch's steps, and calling the user's model for them, with or without an event loop.

An async batch holds a thread only between those calls, so a slow model never starves the board.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from threading import RLock
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from langgraph.store.base import IndexConfig, ensure_embeddings

from blackboard.features.graphs.queries.meanings import Documents, Need, Query, Steps

T = TypeVar("T")


@dataclass
class _Done(Generic[T]):
    result: T


class Embedding:
    def __init__(self, index: IndexConfig | None) -> None:
        self.model: Any = ensure_embeddings(index["embed"]) if index else None
        self.name = _name(index["embed"]) if index else ""
        # Threads and tasks have separate locks, since a plain call may be blocking a task's loop.
        self._turn = RLock()
        self._turns = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    def run(self, steps: Steps[T]) -> T:
        answer, has_turn = None, False
        with ExitStack() as held:
            while not isinstance(need := _advance(steps, answer), _Done):
                if isinstance(need, Documents):
                    answer = self.model.embed_documents(need.texts)
                elif isinstance(need, Query):
                    answer = self.model.embed_query(need.text)
                elif not has_turn:
                    has_turn = held.enter_context(self._turn)
        return need.result

    async def arun(self, steps: Steps[T], in_thread: Callable[..., Awaitable[Any]]) -> T:
        answer, turn = None, None
        need: Need | _Done[T]
        async with AsyncExitStack() as held:
            while not isinstance(need := await in_thread(_advance, steps, answer), _Done):
                if isinstance(need, Documents):
                    answer = await self.model.aembed_documents(need.texts)
                elif isinstance(need, Query):
                    answer = await self.model.aembed_query(need.text)
                elif turn is None:
                    turn = self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())
                    await held.enter_async_context(turn)
        return need.result


def _advance(steps: Steps[T], answer: Any) -> Need | _Done[T]:
    try:
        return steps.send(answer)
    except StopIteration as end:
        return _Done(end.value)


def _name(embed: object) -> str:
    """What a model is called: its provider string, or its function or class and model name."""
    if isinstance(embed, str):
        return embed
    names = [getattr(embed, "__qualname__", type(embed).__qualname__)]
    names += [getattr(embed, attribute, None) for attribute in ("model", "model_name", "model_id")]
    return " ".join(name for name in names if isinstance(name, str))
