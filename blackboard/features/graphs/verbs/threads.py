"""Where LangGraph's checkpointer keeps its threads. Values come and go already serialized."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from blackboard.common.errors import Conflict
from blackboard.features.graphs.model import (
    GraphCheckpoint,
    GraphCheckpointed,
    GraphTaskWrote,
    GraphThread,
    GraphValue,
    GraphValueSet,
    GraphWrites,
    slot,
    topic_of,
)
from blackboard.features.graphs.queries import checkpoints
from blackboard.features.graphs.queries.checkpoints import CheckpointFilter, WholeCheckpoint
from blackboard.features.graphs.queries.slots import positions, under
from blackboard.kernel.write.calls import in_thread
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.log import sizes

from . import deletions, saves
from .shared_commits import SharedCommits

if TYPE_CHECKING:
    from blackboard.board import Board

T = TypeVar("T")
Strategy = Literal["keep_latest", "delete"]
_COPIED_AT_ONCE = 100
_SENT_AT_ONCE = 200


class ThreadStorage:
    """A board's LangGraph threads. With `erase`, a deletion also erases the content."""

    def __init__(self, board: "Board", *, erase: bool) -> None:
        self._session, self._erase = board._session, erase
        self._commits = SharedCommits(self._session)

    def find(self, thread: str, namespace: str, id: str | None) -> WholeCheckpoint | None:
        return find(self._session, thread, namespace, id)

    def listed(self, wanted: CheckpointFilter, limit: int | None) -> Iterator[WholeCheckpoint]:
        if not self._session.remote:
            yield from checkpoints.listed(self._session.view(), wanted, limit)
            return
        below, more = None, True
        while more:
            some, more = list_some(self._session, wanted, limit, below)
            yield from some
            if more:
                below, limit = some[-1].checkpoint.position, limit and limit - len(some)

    def save_checkpoint(self, saved: GraphCheckpointed, values: Sequence[GraphValueSet]) -> None:
        """Raises `ValueMissing` if the checkpoint names a value that is not given or stored."""
        self._commits.save_checkpoint([*values, saved])

    def save_writes(self, wrote: GraphTaskWrote) -> None:
        self._commits.save_writes(wrote)

    def prune(self, threads: Sequence[str], strategy: Strategy) -> None:
        prune(self._session, [*threads], strategy, self._erase)

    def delete_runs(self, runs: Collection[str]) -> None:
        delete_runs(self._session, {*runs}, self._erase)

    def copy(self, source: str, target: str) -> None:
        copy(self._session, source, target)

    async def run_async(self, work: Callable[..., T], *args: Any) -> T:
        """Await blocking work on the board's own threads."""
        return await in_thread(self._session, work, *args)


def _topics(*threads: str | None) -> list[str]:
    return ["langgraph.*" if each is None else topic_of("langgraph", each) for each in threads]


def _topics_listed(given: Mapping[str, Any]) -> list[str]:
    return _topics(getattr(given["wanted"], "thread", None))


@internal(topics=lambda given: _topics(given["thread"]))
def find(session: Session, thread: str, namespace: str, id: str | None) -> WholeCheckpoint | None:
    return checkpoints.find(session.view(), thread, namespace, id)


@internal(topics=_topics_listed)
def list_some(
    session: Session, wanted: CheckpointFilter, limit: int | None, below: int | None
) -> tuple[list[WholeCheckpoint], bool]:
    """One reply's worth of the checkpoints saved before `below`, and whether more may follow."""
    some, chars = list[WholeCheckpoint](), 0
    for each in checkpoints.listed(session.view(), wanted, limit, below):
        some.append(each)
        parts: list[Any] = [each.checkpoint, *each.values, *each.writes]
        chars += sum(len(part.encoded) for part in parts)
        if len(some) == _SENT_AT_ONCE or chars > saves.SENT_CHARS:
            return some, len(some) != limit
    return some, False


@internal(writes=True, topics=lambda given: _topics(*given["threads"]))
def prune(session: Session, threads: list[str], strategy: Strategy, erase: bool) -> None:
    keep = deletions.keep_none if strategy == "delete" else deletions.keep_latest
    deletions.delete(session, threads, keep, erase=erase)


@internal(writes=True, topics=lambda given: _topics(None))
def delete_runs(session: Session, runs: set[str], erase: bool) -> None:
    """Delete the checkpoints that these LangGraph runs saved, in every thread."""

    def others(saved: list[GraphCheckpoint], latest: str | None) -> list[GraphCheckpoint]:
        return [each for each in saved if each.graph_run not in runs]

    everything = under(session.view(), GraphCheckpoint, "")
    threads = sorted({each.thread for each in everything if each.graph_run in runs})
    deletions.delete(session, threads, others, erase=erase)


@internal(writes=True, topics=lambda given: _topics(given["source"], given["target"]))
def copy(session: Session, source: str, target: str) -> None:
    """Copy a thread. Checkpoints go last, so an interrupted copy shows only whole ones."""
    view = session.view()
    if positions(view, GraphThread, slot(target)):
        raise Conflict(f"The thread {target!r} exists.", "Delete it, or copy to another.")
    latest = {(each.namespace, each.latest) for each in under(view, GraphThread, slot(source))}
    saved = sorted(
        under(view, GraphCheckpoint, slot(source)),
        key=lambda each: (each.namespace, each.checkpoint) in latest,
    )
    events = (
        shape.model_validate({**part.model_dump(include=set(shape.model_fields)), "thread": target})
        for shape, parts in (
            (GraphValueSet, under(view, GraphValue, slot(source))),
            (GraphTaskWrote, under(view, GraphWrites, slot(source))),
            (GraphCheckpointed, saved),
        )
        for part in parts
    )
    while batch := list(islice(events, sizes.scaled(_COPIED_AT_ONCE, session.replica.log))):
        saves.save(session, batch)
