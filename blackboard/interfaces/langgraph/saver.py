"""LangGraph's checkpointer. Each `put` or `put_writes` is atomic, and each read sees one position.

Values are serialized before a write begins, so no user's code runs while the write lock is held.
"""

import secrets
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast, get_args

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from blackboard.board import Board
from blackboard.common.errors import Invalid
from blackboard.features.graphs.model import (
    GraphCheckpointed,
    GraphTaskWrote,
    GraphValueSet,
)
from blackboard.features.graphs.queries.checkpoints import CheckpointFilter, WholeCheckpoint
from blackboard.features.graphs.verbs.saves import ValueMissing
from blackboard.features.graphs.verbs.threads import Strategy, ThreadStorage

from .checks import name
from .metadata import searchable

_SMALL_CHARS = 256
_METADATA = "blackboard_metadata"
"""The key under which a checkpoint keeps its serialized metadata, if JSON cannot hold all of it."""


class BlackboardSaver(BaseCheckpointSaver[str]):
    """Keeps a graph's checkpoints on a board: `builder.compile(checkpointer=BlackboardSaver(b))`.

    Args:
        serde: Another serializer, such as LangGraph's encrypting one.
        erase: Whether deleting and pruning also erase content, from the past too.
    """

    def __init__(
        self, board: Board, *, serde: SerializerProtocol | None = None, erase: bool = True
    ) -> None:
        super().__init__(serde=serde)
        self._storage = ThreadStorage(board, erase=erase)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        where, id = _where(config), _text(config["configurable"].get("checkpoint_id"))
        found = self._storage.find(where["thread"], where["namespace"], id)
        return self._tuple(found) if found else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        wanted = CheckpointFilter(
            thread=str(given["thread_id"]) if "thread_id" in given else None,
            namespace=given.get("checkpoint_ns"),
            id=_text(given.get("checkpoint_id")),
            before=before["configurable"].get("checkpoint_id") if before else None,
            metadata=searchable("The filter", filter or {})[0],
        )
        yield from map(self._tuple, self._storage.listed(wanted, limit))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        where, values = _where(config), checkpoint["channel_values"]
        large = {k for k, v in values.items() if not _is_small(v)}
        versions = {k: str(v) for k, v in checkpoint["channel_versions"].items() if k in large}
        given = get_serializable_checkpoint_metadata(config, metadata)
        about, whole = searchable("Metadata", given)
        inline = {k: v for k, v in values.items() if k not in versions}
        rest: dict[str, Any] = {**checkpoint, "channel_values": inline}
        if not whole:
            with suppress(TypeError, ValueError):  # the serializer cannot keep it either
                rest[_METADATA] = self._encode(given)
        saved = GraphCheckpointed(
            **where,
            checkpoint=checkpoint["id"],
            parent=_text(config["configurable"].get("checkpoint_id")),
            graph_run=_text(about.get("run_id")),
            versions=versions,
            metadata=about,
            encoded=self._encode(rest),
        )

        def save(channels: Iterable[str]) -> None:
            fresh = [
                GraphValueSet(
                    **where, channel=k, version=versions[k], encoded=self._encode(values[k])
                )
                for k in channels
            ]
            self._storage.save_checkpoint(saved, fresh)

        try:
            save(channel for channel in versions if channel in new_versions)
        except ValueMissing:  # the thread came from another saver, or was just deleted
            save(versions)
        return _config(saved.thread, saved.namespace, saved.checkpoint)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        wrote = GraphTaskWrote(
            **_where(config),
            checkpoint=str(config["configurable"]["checkpoint_id"]),
            graph_task=task_id,
            path=task_path,
            encoded=" ".join(self._encode(part) for write in writes for part in write),
        )
        self._storage.save_writes(wrote)

    def delete_thread(self, thread_id: str) -> None:
        self.prune([thread_id], strategy="delete")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in get_args(Strategy):
            raise Invalid(f"There is no strategy {strategy!r}.", "Use keep_latest or delete.")
        self._storage.prune(_ids(thread_ids), cast(Strategy, strategy))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._storage.delete_runs(set(_ids(run_ids)))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._storage.copy(str(source_thread_id), name("thread_id", target_thread_id))

    def get_next_version(self, current: str | int | float | None, channel: None) -> str:
        """The random part keeps two branches of a thread from sharing a version."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}.{secrets.token_hex(8)}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._storage.run_async(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while each := await self._storage.run_async(lambda: next(found, None)):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._storage.run_async(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._storage.run_async(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._storage.run_async(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._storage.run_async(lambda: self.prune(thread_ids, strategy=strategy))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._storage.run_async(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._storage.run_async(self.copy_thread, source_thread_id, target_thread_id)

    def _encode(self, value: object) -> str:
        form, data = self.serde.dumps_typed(value)
        return f"{form}:{b64encode(data).decode()}"

    def _decode(self, encoded: str) -> Any:
        form, _, data = encoded.rpartition(":")
        return self.serde.loads_typed((form, b64decode(data)))

    def _tuple(self, found: WholeCheckpoint) -> CheckpointTuple:
        saved = found.checkpoint
        where, checkpoint = (saved.thread, saved.namespace), self._decode(saved.encoded)
        for value in found.values:
            checkpoint["channel_values"][value.channel] = self._decode(value.encoded)
        # If a task wrote twice, its first ordinary writes count, and its last error or interrupt.
        writes: dict[tuple[str, int], tuple[str, str, Any]] = {}
        for wrote in found.writes:
            parts = [self._decode(part) for part in wrote.encoded.split()]
            for number, (channel, written) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                place = wrote.graph_task, WRITES_IDX_MAP.get(channel, number)
                if place[1] < 0 or place not in writes:
                    writes[place] = wrote.path, channel, written
        order = sorted(writes, key=lambda place: (writes[place][0], place))
        exact = checkpoint.pop(_METADATA, None)
        metadata: Any = self._decode(exact) if exact else saved.metadata
        return CheckpointTuple(
            _config(*where, saved.checkpoint),
            checkpoint,
            metadata,
            _config(*where, saved.parent) if saved.parent else None,
            [(place[0], *writes[place][1:]) for place in order],
        )


def _is_small(value: object) -> bool:
    """Whether repeating a value in each checkpoint costs less than a record of its own."""
    if type(value) is str:
        return len(value) <= _SMALL_CHARS
    return value is None or type(value) in (bool, int, float)


def _where(config: RunnableConfig) -> dict[str, Any]:
    given = config.get("configurable", {})
    if given.get("thread_id") is None:
        raise Invalid("The config names no thread.", 'Give {"configurable": {"thread_id": ...}}.')
    thread = name("thread_id", given["thread_id"])
    return {"thread": thread, "namespace": given.get("checkpoint_ns") or ""}


def _ids(given: Sequence[str]) -> Sequence[str]:
    if isinstance(given, str):
        raise Invalid("One id was given where a list is needed.", f"Give [{given!r}].")
    return [str(each) for each in given]


def _text(id: object) -> str | None:
    return str(id) if id else None


def _config(thread: str, namespace: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": id}}
