"""Blobs in a JetStream object store. An object's description is written after its last chunk.

They have the standard form, so the NATS tools read them. nats-py's own store is not used: it knows
only the usual subjects, its reader waits for ever on an object that is replaced or deleted
meanwhile, and it leaves a marker for every name that it deletes.

A store that has been deleted reads as empty, and the next `put` makes it again.
"""

import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import TypeVar

import msgspec

from blackboard.common.errors import Corrupt, Denied, NotFound
from blackboard.log.checks import check_blob_name

from . import provision, stream
from .connection import Action, Connection
from .consumer import Consumer
from .subjects import Subjects
from .wire import Doubt, NoStream, Refusal, TooManyConsumers, Wire

_CHUNK_BYTES = 512 * 1024
_SUBJECT_BYTES = 400
"""The most that one subject adds to a list of them."""

T = TypeVar("T")


class _Object(msgspec.Struct):
    nuid: str
    chunks: int = 0
    digest: str = ""
    deleted: bool = False


class ObjectBlobs:
    def __init__(self, connection: Connection, subjects: Subjects, look: Action[object]) -> None:
        """`look` asks about the log, and fails if that is gone."""
        self._look = look
        self._connection = connection
        self._subjects = subjects
        self._stream = subjects.object_stream
        self._stored = subjects.objects("")
        self._gone = False
        """Whether the store was missing at the last call. If so, that is now believed at once."""

    def put(self, name: str, data: bytes) -> None:
        subject = self._subject(name)
        new = _Object(os.urandom(11).hex(), digest=_digest(data))
        begun = False

        async def put(wire: Wire) -> None:
            nonlocal begun
            info = await stream.find(wire, self._stream) or await self._make_again(wire)
            old = await self._describe(wire, subject)
            if old and old.nuid == new.nuid:
                return  # an earlier try went through, though its answer was lost
            if begun:
                await self._purge(wire, self._chunks(new))
            begun = True
            size = min(_CHUNK_BYTES, stream.gettable(stream.largest_message(wire, info.config)))
            upload = partial(self._upload, wire, name, data, new, size)
            try:
                await self._subjects.write(wire, upload)
            except (Refusal, Denied):
                with suppress(Denied):
                    await self._purge(wire, self._chunks(new))
                raise
            if old:
                await self._purge(wire, self._chunks(old))

        self._connection.call(put)

    def get(self, name: str) -> bytes | None:
        subject = self._subject(name)

        async def get(wire: Wire) -> bytes | None:
            found = await self._describe(wire, subject)
            if found is None or found.deleted:
                return None
            data = await self._download(wire, found)
            if _digest(data) != found.digest:
                raise Doubt(
                    Corrupt(
                        f"Blob {name} at {self._connection.location} is damaged.",
                        "Restore the object store from a backup.",
                    )
                )
            return data

        return self._unless_gone(get)

    def delete(self, name: str) -> None:
        subject = self._subject(name)

        async def delete(wire: Wire) -> None:
            if found := await self._describe(wire, subject):
                # Chunks first: after a crash, the description still says what is left to remove.
                for part in (self._chunks(found), subject):
                    await self._purge(wire, part)

        self._unless_gone(delete)

    def names(self, prefix: str) -> list[str]:
        encoded = {subject.rpartition(".")[2] for subject in self._unless_gone(self._list) or ()}
        names = (urlsafe_b64decode(name).decode() for name in encoded)
        return sorted(name for name in names if name.startswith(prefix))

    def _unless_gone(self, action: Action[T]) -> T | None:
        """Run an action, or give None if the object store has been deleted and the log has not."""

        async def act(wire: Wire) -> T | None:
            try:
                result = await action(wire)
            except NoStream as refusal:
                await self._look(wire)
                if self._gone:
                    return None
                raise Doubt(NotFound("The object store is gone.")) from refusal
            self._gone = False
            return result

        try:
            return self._connection.call(act)
        except NotFound:
            self._gone = True
            return None

    async def _make_again(self, wire: Wire) -> stream.Info:
        await self._look(wire)
        log = await stream.info(wire, self._subjects.present)
        try:
            await provision.make_object_store(wire, self._subjects, log.config)
        except Denied as error:
            raise Doubt(
                Denied(
                    f"The object store of {self._connection.location} has been deleted, and this "
                    "user may not make it again, so large content cannot be stored.",
                    "Restore it, or run `blackboard compact` as a user who may make streams.",
                )
            ) from error
        return await stream.info(wire, self._stream)

    async def _upload(
        self, wire: Wire, name: str, data: bytes, new: _Object, size: int, site: str
    ) -> None:
        async def send(stored: str, payload: bytes, headers: dict[str, str] | None = None) -> None:
            subject = self._subjects.objects(site) + stored.removeprefix(self._stored)
            await wire.request(subject, stream.Ack, payload, headers)

        starts = range(0, len(data), size)
        for start in starts:
            await send(self._chunks(new), data[start : start + size])
        description = {
            "name": name,
            "bucket": self._subjects.stream,
            "nuid": new.nuid,
            "size": len(data),
            "chunks": len(starts),
            "digest": new.digest,
            "mtime": datetime.now(UTC),
            "options": {"max_chunk_size": size},
        }
        await send(self._subject(name), msgspec.json.encode(description), {"Nats-Rollup": "sub"})

    async def _download(self, wire: Wire, found: _Object) -> bytes:
        subject = self._chunks(found)
        consumer = Consumer(self._stream, deliver_policy="all", filter_subject=subject)
        try:
            chunks = [message.data for message in await consumer.take(wire, found.chunks)]
        except TooManyConsumers:
            chunks = []
        if len(chunks) < found.chunks:  # only the leader can say that a chunk is missing
            chunks, after = [], 0
            while got := await stream.get(wire, self._stream, seq=after + 1, next_by_subj=subject):
                chunks.append(got.data)
                after = got.seq
        return b"".join(chunks)

    async def _list(self, wire: Wire) -> list[str]:
        """The subjects of the descriptions."""
        wanted = f"{self._stored}M.>"
        if wire.linked:
            state = (await stream.info(wire, self._stream)).state
            if (state.num_subjects + 10) * _SUBJECT_BYTES > wire.max_payload:
                consumer = Consumer(self._stream, filter_subject=wanted, headers_only=True)
                return [each.subject for each in await consumer.take(wire, state.messages)]
        found: list[str] = []
        while True:
            query = {"subjects_filter": wanted, "offset": len(found)}
            page = await stream.info(wire, self._stream, query)
            found += page.state.subjects or ()
            if not page.state.subjects or len(found) >= page.total:
                return found

    async def _describe(self, wire: Wire, subject: str) -> _Object | None:
        stored = await stream.get(wire, self._stream, last_by_subj=subject)
        return None if stored is None else msgspec.json.decode(stored.data, type=_Object)

    async def _purge(self, wire: Wire, subject: str) -> None:
        await stream.purge(wire, self._stream, subject)

    def _subject(self, name: str) -> str:
        return f"{self._stored}M.{urlsafe_b64encode(check_blob_name(name).encode()).decode()}"

    def _chunks(self, found: _Object) -> str:
        return f"{self._stored}C.{found.nuid}"


def _digest(data: bytes) -> str:
    return f"SHA-256={urlsafe_b64encode(sha256(data).digest()).decode()}"
