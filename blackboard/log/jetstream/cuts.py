"""Rolling and cutting a JetStream log: all that needs permission to make and delete streams.

A roll makes the next part before it closes the present one, so a limit or a missing permission
stops it while the board is unharmed. A cut changes the directory, and then deletes streams. Every
step may be repeated, or taken late by a process that was paused.
"""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.log import checks

from . import provision, refusals, stream
from .directory import Directory, overtaken
from .parts import Parts
from .subjects import Subjects, listeners
from .wire import NameInUse, Refusal, Wire

PATIENCE_SECONDS = 2.0
"""How long a roll waits for another roll to make its stream, before assuming that it died."""

_PROBATION_SECONDS = 5.5
"""A cluster deletes a stream if any node refuses it in its first five seconds: see
`processStreamAssignmentResults` in nats-server."""
_CATCH_UP_SECONDS = 1.0
_SMALL_BYTES = 2**16
"""The size of the directory and of the front, on a board whose streams have sizes."""
_FENCE_BYTES = 1024
_SHORTEST_AGE_NANOSECONDS = 10**9


async def roll(parts: Parts, wire: Wire) -> int:
    await parts.finish_roll(wire)
    part, subjects = parts.present, parts.subjects
    await parts.head(wire)
    if part is parts.present and not part.highest:
        return part.after
    directory = await parts.follow(wire)
    if part is parts.present:
        config = (await stream.describe(wire, part.subjects.stream)).config
        if not (directory and directory.ready):
            directory = await _make_next(parts, wire, directory, config)
        await _close(wire, subjects, directory.instance, part.token)
        await parts.finish_roll(wire)
    if not directory or part is parts.present:
        raise overtaken()
    if not part.token and await _reaches_every_replica(wire, subjects.stream):
        await _keep_subjects(wire, subjects, directory)
    return parts.present.after


async def cut(
    parts: Parts, location: str, through: int, note: str, front: Sequence[bytes], wire: Wire
) -> None:
    head, directory = await parts.head(wire), await parts.follow(wire)
    if through > parts.kept[0].after:
        starts = [part.after for part in parts.kept]
        if not (directory and front and through in starts and through < head.sequence):
            raise checks.uncuttable(location, through)
        place = starts.index(through)
        gone = tuple(each.token for each in directory.parts[:place] if each.token)
        changes = {"parts": directory.parts[place:], "spent": directory.spent + gone, "note": note}
        directory = await _change(parts, wire, directory, **changes)
    if directory:
        await _delete_spent(parts, wire, directory)
    if directory and directory.parts[0].after:
        await _put_front(parts, wire, directory, front)
        with suppress(Refusal):
            await provision.enlarge_stream(wire, parts.present.subjects.stream, directory.max_bytes)


async def _make_next(
    parts: Parts, wire: Wire, directory: Directory | None, config: dict[str, Any]
) -> Directory:
    """Choose the next part's token, make its stream, and mark it ready in the directory.

    Only the process that chose a token makes its stream, so a deleted one never comes back.
    """
    subjects, token = parts.subjects, os.urandom(6).hex()
    directory = directory or await _make_directory(parts, wire, config)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while directory.next and time.monotonic() < deadline:
        await asyncio.sleep(PATIENCE_SECONDS / 40)
        if await parts.follow(wire) != directory:
            raise overtaken()
    directory = await _change(
        parts,
        wire,
        directory,
        next=token,
        spent=directory.spent + ((directory.next,) if directory.next else ()),
        max_bytes=max(directory.max_bytes, config["max_bytes"]),
        site=subjects.site,
        transformed=subjects.transformed,
    )
    directory = await _delete_spent(parts, wire, directory)
    new = subjects.of_part(token)
    config = config | {
        "name": new.stream,
        "subjects": [f"{new.stored}>"],
        "subject_transform": None,
        "republish": {"src": f"{new.stored}>", "dest": f"{new.echoed}>", "headers_only": True},
    }
    await _create_within_room(wire, config, directory.max_bytes)
    while (latest := await parts.follow(wire)) and latest.next == token:
        if ready := await latest.changed(wire, subjects, ready=True):
            await parts.adopt(ready)
            return ready
    if all(part.token != token for part in parts.kept):
        await stream.delete(wire, new.stream)
    raise overtaken()


async def _create_within_room(wire: Wire, config: dict[str, Any], size: int) -> None:
    """The old parts still have their room, so the new one may be smaller until the cut."""
    while True:
        try:
            await _create(wire, config | {"max_bytes": size})
            return
        except Refusal as refusal:
            if refusal.number not in refusals.NO_ROOM or size < 2 * _SMALL_BYTES:
                raise
            size //= 2


async def _make_directory(parts: Parts, wire: Wire, like: dict[str, Any]) -> Directory:
    subjects, instance = parts.subjects, parts.instance
    if not (found := await stream.find(wire, subjects.directory)):
        # It will also listen where writers may publish, and they must not push the list out.
        own = {
            "subjects": [subjects.trimmers("parts", instance)],
            "max_msgs_per_subject": 1,
            "max_msg_size": _SMALL_BYTES // 8 if like["max_bytes"] > 0 else -1,
        }
        await _create(wire, _small_config(subjects.directory, instance, like) | own)
    elif provision.instance_of(found.config) != instance:
        raise Invalid(
            f"The stream {subjects.directory} was left by an earlier board of the same name.",
            "Delete it, and the other streams whose names begin with it.",
        )
    if like["num_replicas"] > 1:
        await asyncio.sleep(_PROBATION_SECONDS)  # after which `_keep_subjects` is safe
    return Directory(instance)


async def _close(wire: Wire, subjects: Subjects, instance: str, token: str) -> None:
    """Make a part's stream stop listening to writers, and listen for its fence.

    A release that knows nothing of cuts refuses the new description, and so never sees the fence.
    """
    part = subjects.of_part(token)
    found = await stream.find(wire, part.stream)
    if not (found and provision.is_open(found.config)):
        return
    config = (await stream.describe(wire, part.stream)).config
    if config.get("description") != found.config.description or not config.get("republish"):
        raise overtaken()
    size, fence = config["max_bytes"], subjects.fence(token or instance)
    closed = {
        "description": provision.CLOSED_MARK + instance,
        # A stream must listen on something that it republishes.
        "subjects": [f"{part.stored}_closed.{instance}", fence],
        "subject_transform": None,
        "max_bytes": size + _FENCE_BYTES if size > 0 else size,
    }
    await stream.update(wire, config | closed)


async def _reaches_every_replica(wire: Wire, name: str) -> bool:
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while not (await stream.info(wire, name)).is_on_every_replica:
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_CATCH_UP_SECONDS / 20)
    return True


async def _keep_subjects(wire: Wire, subjects: Subjects, directory: Directory) -> str:
    """Reserve the first stream's subjects, by having the directory listen there. Gives the domain.

    No two streams may share a subject. So nothing can open the first stream again, or create a
    board in the moment between its deletion and the front's creation.

    A node that was away when the first stream closed sees both streams on these subjects, and
    refuses the directory. So if a node is behind, a roll skips this step and leaves it to the cut.
    """
    domain = (await provision.account(wire)).domain or wire.domain
    sites = {"", directory.site, domain, directory.instance[-8:]}
    wanted = {f"{subjects.entries(site)}_kept.{directory.instance}" for site in sites}
    config = (await stream.describe(wire, subjects.directory)).config
    if not wanted <= set(config["subjects"]):
        await stream.update(wire, config | {"subjects": sorted({*config["subjects"], *wanted})})
    return domain


async def _put_front(
    parts: Parts, wire: Wire, directory: Directory, front: Sequence[bytes]
) -> None:
    """Replace the first stream. The front is written once, and later cuts leave it."""
    subjects, instance = parts.subjects, directory.instance
    name, subject = subjects.stream, subjects.trimmers("front", instance)
    found = await stream.find(wire, name)
    if found and provision.instance_of(found.config) != instance:
        return
    begun = found is not None and provision.is_front(found.config)
    if found and begun and found.config.description == provision.MARK + instance:
        return
    await _close(wire, subjects, instance, "")
    domain = await _keep_subjects(wire, subjects, directory)
    if found and not begun:
        if await listeners(wire, subjects.entries(domain), 1):
            # Where a board of this name answers, a new one would take random subjects. Only the
            # stream's name can prevent that, so keep the stream and let its messages expire.
            config = (await stream.describe(wire, name)).config
            ages = dict.fromkeys(("max_age", "duplicate_window"), _SHORTEST_AGE_NANOSECONDS)
            await stream.update(wire, config | ages)
            return
        await stream.delete(wire, name)
    like = (await stream.describe(wire, parts.present.subjects.stream)).config
    config = _small_config(name, instance, like) | {
        "subjects": [subject],
        "discard": "new",
        "max_msgs": len(front),
        "metadata": {provision.FRONT: "true"},
    }
    if not begun:
        await _create(wire, config)
    for place, data in enumerate(front):
        if (await stream.info(wire, name)).state.last_seq <= place:
            await stream.put_after(wire, subject, data, place)
    if (await stream.info(wire, name)).state.last_seq < len(front):
        raise overtaken()
    await stream.update(wire, config | {"description": provision.MARK + instance})


async def _delete_spent(parts: Parts, wire: Wire, directory: Directory) -> Directory:
    in_use = {"", directory.next, *(part.token for part in directory.parts)}
    for token in {*directory.spent} - in_use:
        await stream.delete(wire, parts.subjects.of_part(token).stream)
    return await _change(parts, wire, directory, spent=()) if directory.spent else directory


async def _change(
    parts: Parts, wire: Wire, directory: Directory, /, **changes: object
) -> Directory:
    if not (new := await directory.changed(wire, parts.subjects, **changes)):
        raise overtaken()
    await parts.adopt(new)
    return new


def _small_config(name: str, instance: str, like: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "description": provision.CLOSED_MARK + instance,
        "storage": "file",
        "max_bytes": _SMALL_BYTES if like["max_bytes"] > 0 else -1,
        "num_replicas": like["num_replicas"],
        "placement": like.get("placement"),
        "deny_delete": True,
        "deny_purge": True,
    }


async def _create(wire: Wire, config: dict[str, Any]) -> None:
    try:
        await stream.create(wire, config)
    except NameInUse as refusal:
        raise overtaken() from refusal
