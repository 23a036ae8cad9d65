"""Making a board's two streams, its log and its object store, within an account's limits.

Both refuse writes when they are full, and discard nothing. They share the board's room equally.
"""

import os
from contextlib import suppress
from typing import Any

import msgspec

from blackboard.common.errors import Denied
from blackboard.log.contract import MAX_ENTRY_BYTES

from . import stream
from .subjects import Subjects, site_of
from .wire import NameInUse, Refusal, Reply, Wire

DEFAULT_ROOM_BYTES = 2**30
"""The most that a board reserves unasked, where the account demands a size."""

MARK = "blackboard log "
_SITED_MARK = "blackboard sited log "
"""Versions that know nothing of sites refuse a stream with this mark, which they could not use."""
CLOSED_MARK = "blackboard closed log "
FRONT = "front"
"""In the metadata of the stream that stands in for the first one, after a cut."""


class _Limits(msgspec.Struct):
    max_storage: int = -1
    storage_max_stream_bytes: int = -1
    max_bytes_required: bool = False


class Allowance(msgspec.Struct):
    """An account's use of storage, and its limits."""

    storage: int = 0
    reserved_storage: int = 0
    limits: _Limits = msgspec.field(default_factory=_Limits)

    def __post_init__(self) -> None:
        if self.reserved_storage >= 2**63:  # 2.10 adds -1 for each stream that has no size
            self.reserved_storage = 0


class Account(Reply):
    domain: str = ""
    storage: int = 0
    reserved_storage: int = 0
    limits: _Limits = msgspec.field(default_factory=_Limits)
    tiers: dict[str, Allowance] = msgspec.field(default_factory=dict)

    def allowance(self, replicas: int) -> Allowance:
        """An account may have limits for each number of replicas."""
        whole = Allowance(self.storage, self.reserved_storage, self.limits)
        return self.tiers.get(f"R{replicas}", whole)


async def account(wire: Wire) -> Account:
    """The account's use and limits. A user who may not ask is taken to have no limits."""
    try:
        return await wire.api("INFO", Account)
    except Denied:
        return Account()


def instance_of(log: stream.Config) -> str | None:
    """The token that was made with the log, or None if this stream is no board's log."""
    mark, _, instance = log.description.rpartition(" ")
    return instance if f"{mark} " in (MARK, _SITED_MARK, CLOSED_MARK) else None


def is_front(config: stream.Config) -> bool:
    return FRONT in config.metadata


def is_open(log: stream.Config) -> bool:
    return not (log.description.startswith(CLOSED_MARK) or is_front(log))


async def make_board(wire: Wire, subjects: Subjects, replicas: int, room: int | None) -> None:
    """Make both streams. The board exists once the log does, so that comes last.

    Another process may be doing the same.
    """
    ours = await account(wire)
    site = await subjects.new_site(wire, ours.domain or wire.domain)
    lanes = f"{subjects.entries(site)}>"
    largest = stream.largest_message(wire, stream.Config())
    log = stream.Config(
        description=(_SITED_MARK if site else MARK) + os.urandom(16).hex(),
        subjects=[lanes],
        max_bytes=room // 2 if room else _default_size(ours.allowance(replicas), replicas),
        # An entry too large for this site's link would keep this site from reading the log.
        max_msg_size=largest if wire.linked else MAX_ENTRY_BYTES + stream.HEADER_BYTES,
        metadata={stream.MAX_PAYLOAD: str(largest)},
        num_replicas=replicas,
    )
    own = {
        "description": log.description,
        "subjects": log.subjects,
        "deny_delete": True,
        "deny_purge": True,
        "republish": {"src": lanes, "dest": f"{subjects.echoes(site)}>", "headers_only": True},
    }
    made = False
    try:
        made = await make_object_store(wire, subjects, log)
        await _create(wire, subjects.stream, log, own)
    except Refusal:
        if await stream.find(wire, subjects.stream):
            return
        if made:  # or it would keep its room, and count against the account's streams
            with suppress(Refusal, Denied):
                await stream.delete(wire, subjects.object_stream)
        raise


async def make_object_store(wire: Wire, subjects: Subjects, log: stream.Config) -> bool:
    """Make an object store with this log's limits and site. False if there is one already."""
    site, transformed, stored = site_of(log), bool(log.subject_transform), subjects.objects("")
    if subjects.rolled or not is_open(log):
        site, transformed = subjects.site, subjects.transformed
    own: dict[str, Any] = {"subjects": [], "allow_rollup_hdrs": True, "allow_direct": True}
    if not site or transformed:
        own["subjects"] += [f"{stored}C.>", f"{stored}M.>"]
    if site:
        own["subjects"] += [f"{subjects.objects(site)}>"]
        own["subject_transform"] = {"src": f"{subjects.objects(site)}>", "dest": f"{stored}>"}
    try:
        if await stream.find(wire, subjects.object_stream):
            return False
        await _create(wire, subjects.object_stream, log, own)
    except NameInUse:
        return False
    return True


async def enlarge(wire: Wire, subjects: Subjects, room: int) -> None:
    """Give a board that has a size at least this much room. It never shrinks."""
    for name in (subjects.present, subjects.object_stream):
        await enlarge_stream(wire, name, room // 2)


async def enlarge_stream(wire: Wire, name: str, size: int) -> None:
    if (found := await stream.find(wire, name)) and 0 < found.config.max_bytes < size:
        config = (await stream.describe(wire, name)).config
        await stream.update(wire, config | {"max_bytes": size})


async def _create(wire: Wire, name: str, log: stream.Config, own: dict[str, Any]) -> None:
    """Limits that are left out are unlimited."""
    common = {
        "name": name,
        "storage": "file",
        "retention": "limits",
        "discard": "new",
        "max_bytes": log.max_bytes,
        "max_msg_size": log.max_msg_size,
        "metadata": {stream.MAX_PAYLOAD: str(log.noted_payload)},
        "num_replicas": log.num_replicas,
    }
    await stream.create(wire, common | own)


def _default_size(allowance: Allowance, replicas: int) -> int:
    """One stream's size: none unless it is demanded. Then a board takes half of what is free."""
    limits = allowance.limits
    if not limits.max_bytes_required:
        return -1
    free = limits.max_storage - max(allowance.storage, allowance.reserved_storage)
    sizes = (DEFAULT_ROOM_BYTES // 2, limits.storage_max_stream_bytes, free // 4 // replicas)
    return min(size for size in sizes if size > 0)
