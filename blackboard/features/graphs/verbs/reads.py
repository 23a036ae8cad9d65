"""What a store's batch asks for, in a form that a thin client can send and its server check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt

from blackboard.features.graphs.model import GraphItemDeleted, GraphItemPut, GraphItemTimed


class _Checked:
    __pydantic_config__ = ConfigDict(revalidate_instances="always")


@dataclass
class Get(_Checked):
    namespace: tuple[str, ...]
    key: str
    refresh: bool


@dataclass
class Search(_Checked):
    namespace: tuple[str, ...]
    """A prefix."""
    filter: dict[str, Any]
    query: str | None
    offset: NonNegativeInt
    limit: NonNegativeInt
    refresh: bool


@dataclass
class Namespaces(_Checked):
    rules: list[tuple[Literal["prefix", "suffix"], tuple[str, ...]]]
    max_depth: int | None
    offset: NonNegativeInt
    limit: NonNegativeInt


Read = Get | Search | Namespaces
Write = Annotated[list[GraphItemPut | GraphItemTimed | GraphItemDeleted], Field(min_length=1)]
"""One key's events, which land together."""
Writes = Sequence[Write]
