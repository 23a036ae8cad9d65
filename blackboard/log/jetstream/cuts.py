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
from .wire import Refusal, Reply, Wire

PATIENCE_SECONDS = 2.0
"""How long a roll waits for another that is making a stream, before it takes that for killed."""

_SMALL_BYTES = 2**16
"""The size of the directory and of the front, on a board whose streams have sizes."""
_FENCE_BYTES = 1024
_NO_ROOM = (10002, 10023, refusals.NO_STORAGE)
_SHORTEST_AGE_NANOSECONDS = 10**9


async def roll(parts: Parts, wire: Wire) -> int:
    await parts.finish_roll(wire)
    part, subjects = parts.present, parts.subjects
    await parts.head(wire)
    if part is parts.present and not part.highest:
        return part.after
    listed = await parts.follow(wire)
    if part is parts.present:
        config = (await stream.describe(wire, part.subjects.stream)).config
        if not (listed and listed.ready):
            listed = await _make_next(parts, wire, listed, config)
        await _close(wire, subjects, listed.instance, part.token)
        await parts.finish_roll(wire)
    if not listed or part is parts.present:
        raise overtaken()
    if not part.token:
        await _keep_subjects(wire, subjects, listed)
    return parts.present.after


async def cut(
    parts: Parts, location: str, through: int, note: str, front: Sequence[bytes], wire: Wire
) -> None:
    head, listed = await parts.head(wire), await parts.follow(wire)
    if through > parts.kept[0].after:
        starts = [part.after for part in parts.kept]
        if not (listed and front and through in starts and through < head.sequence):
            raise checks.uncuttable(location, through)
        place = starts.index(through)
        gone = tuple(each.token for each in listed.parts[:place] if each.token)
        changes = {"parts": listed.parts[place:], "spent": listed.spent + gone, "note": note}
        listed = await _change(parts, wire, listed, **changes)
    if listed:
        await _delete_spent(parts, wire, listed)
    if listed and listed.parts[0].after:
        await _put_front(parts, wire, listed, front)
        with suppress(Refusal):
            await provision.enlarge_stream(wire, parts.present.subjects.stream, listed.max_bytes)


async def _make_next(
    parts: Parts, wire: Wire, listed: Directory | None, config: dict[str, Any]
) -> Directory:
    """Only the process that chose a token makes its stream, so a deleted one never comes back."""
    subjects, token = parts.subjects, os.urandom(6).hex()
    listed = listed or await _make_directory(parts, wire, config)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while listed.next and time.monotonic() < deadline:
        await asyncio.sleep(PATIENCE_SECONDS / 40)
        if await parts.follow(wire) != listed:
            raise overtaken()
    listed = await _change(
        parts,
        wire,
        listed,
        next=token,
        spent=listed.spent + ((listed.next,) if listed.next else ()),
        max_bytes=max(listed.max_bytes, config["max_bytes"]),
        site=subjects.site,
        transformed=subjects.transformed,
    )
    listed = await _delete_spent(parts, wire, listed)
    new = subjects.of_part(token)
    config = config | {
        "name": new.stream,
        "subjects": [f"{new.stored}>"],
        "subject_transform": None,
        "republish": {"src": f"{new.stored}>", "dest": f"{new.echoed}>", "headers_only": True},
    }
    await _create_within_room(wire, config, listed.max_bytes)
    while (latest := await parts.follow(wire)) and latest.next == token:
        if ready := await latest.changed(wire, subjects, ready=True):
            await parts.adopt(ready)
            return ready
    if all(part.token != token for part in parts.kept):
        await _delete(wire, new.stream)
    raise overtaken()


async def _create_within_room(wire: Wire, config: dict[str, Any], size: int) -> None:
    """The old parts still have their room, so the new one may be smaller until the cut."""
    while True:
        try:
            await _create(wire, config | {"max_bytes": size})
            return
        except Refusal as refusal:
            if refusal.number not in _NO_ROOM or size < 2 * _SMALL_BYTES:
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
        await _create(wire, _small(subjects.directory, instance, like) | own)
    elif provision.instance_of(found.config) != instance:
        raise Invalid(
            f"The stream {subjects.directory} was left by an earlier board of the same name.",
            "Delete it, and the other streams whose names begin with it.",
        )
    return Directory(instance)


async def _close(wire: Wire, subjects: Subjects, instance: str, token: str) -> None:
    """A release that knows nothing of cuts refuses the new description, and never sees a fence."""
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
    await _update(wire, config | closed)


async def _keep_subjects(wire: Wire, subjects: Subjects, listed: Directory) -> str:
    """Have the directory listen among the subjects of a new board by this name. Gives the domain.

    No two streams may share a subject. So nothing can open the first stream again, or found a
    board in the moment between its deletion and the front's creation.
    """
    domain = (await provision.account(wire)).domain or wire.domain
    sites = {"", listed.site, domain, listed.instance[-8:]}
    wanted = {f"{subjects.entries(site)}_kept.{listed.instance}" for site in sites}
    config = (await stream.describe(wire, subjects.directory)).config
    if not wanted <= set(config["subjects"]):
        await _update(wire, config | {"subjects": sorted({*config["subjects"], *wanted})})
    return domain


async def _put_front(parts: Parts, wire: Wire, listed: Directory, front: Sequence[bytes]) -> None:
    """Replace the first stream. The front is written once, and later cuts leave it."""
    subjects, instance = parts.subjects, listed.instance
    name, subject = subjects.stream, subjects.trimmers("front", instance)
    found = await stream.find(wire, name)
    if found and provision.instance_of(found.config) != instance:
        return
    begun = found is not None and provision.is_front(found.config)
    if found and begun and found.config.description == provision.MARK + instance:
        return
    await _close(wire, subjects, instance, "")
    domain = await _keep_subjects(wire, subjects, listed)
    if found and not begun:
        if await listeners(wire, subjects.entries(domain), 1):
            # Beside a namesake, a new board takes random subjects. Only the name can keep it out.
            config = (await stream.describe(wire, name)).config
            ages = dict.fromkeys(("max_age", "duplicate_window"), _SHORTEST_AGE_NANOSECONDS)
            await _update(wire, config | ages)
            return
        await _delete(wire, name)
    like = (await stream.describe(wire, parts.present.subjects.stream)).config
    config = _small(name, instance, like) | {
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
    await _update(wire, config | {"description": provision.MARK + instance})


async def _delete_spent(parts: Parts, wire: Wire, listed: Directory) -> Directory:
    for token in {*listed.spent} - {"", listed.next, *(part.token for part in listed.parts)}:
        await _delete(wire, parts.subjects.of_part(token).stream)
    return await _change(parts, wire, listed, spent=()) if listed.spent else listed


async def _change(parts: Parts, wire: Wire, listed: Directory, /, **changes: object) -> Directory:
    if not (new := await listed.changed(wire, parts.subjects, **changes)):
        raise overtaken()
    await parts.adopt(new)
    return new


def _small(name: str, instance: str, like: dict[str, Any]) -> dict[str, Any]:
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
        await wire.api(f"STREAM.CREATE.{config['name']}", Reply, config)
    except Refusal as refusal:
        if refusal.number != provision.NAME_IN_USE:
            raise
        raise overtaken() from refusal


async def _update(wire: Wire, config: dict[str, Any]) -> None:
    await wire.api(f"STREAM.UPDATE.{config['name']}", Reply, config)


async def _delete(wire: Wire, name: str) -> None:
    try:
        await wire.api(f"STREAM.DELETE.{name}", Reply)
    except Refusal as refusal:
        if refusal.number != stream.NO_STREAM:
            raise
