"""Blobs in a JetStream object store. An object's description is written after its last chunk.

nats-py writes them. They are read here, because its reader waits for ever on an object that is
replaced or deleted meanwhile, and deleted here, because it leaves a marker for every name.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256

import msgspec
from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.object_store import ObjectStore

from blackboard.log import stream
from blackboard.log.checks import check_blob_name
from blackboard.log.connection import Connection
from blackboard.log.consumer import Consumer
from blackboard.log.session import Doubt, Reply, Session
from blackboard.model.errors import Corrupt

_CHUNK_BYTES = 512 * 1024


class _Object(msgspec.Struct):
    nuid: str
    chunks: int = 0
    digest: str = ""
    deleted: bool = False


class ObjectBlobs:
    def __init__(self, connection: Connection, bucket: str) -> None:
        self._connection = connection
        self._bucket = bucket
        self._stream = f"OBJ_{bucket}"

    async def create(self, session: Session, replicas: int) -> None:
        await session.client.jetstream().create_object_store(self._bucket, replicas=replicas)

    def put(self, name: str, data: bytes) -> None:
        check_blob_name(name)

        async def put(session: Session) -> None:
            await stream.info(session, self._stream)
            chunk = ObjectMetaOptions(max_chunk_size=min(_CHUNK_BYTES, session.client.max_payload))
            store = ObjectStore(self._bucket, self._stream, session.client.jetstream())
            await store.put(name, data, ObjectMeta(name=name, options=chunk))

        self._connection.call(put)

    def get(self, name: str) -> bytes | None:
        subject = self._subject(name)

        async def get(session: Session) -> bytes | None:
            found = await self._describe(session, subject)
            if found is None or found.deleted:
                return None
            data = await self._download(session, found)
            if urlsafe_b64encode(sha256(data).digest()).decode() != found.digest.partition("=")[2]:
                raise Doubt(
                    Corrupt(
                        f"Blob {name} at {self._connection.location} is damaged.",
                        "Restore the object store from a backup.",
                    )
                )
            return data

        return self._connection.call(get)

    def delete(self, name: str) -> None:
        subject = self._subject(name)

        async def delete(session: Session) -> None:
            if found := await self._describe(session, subject):
                # Chunks first: after a crash, the description still says what is left to remove.
                for part in (self._chunks(found), subject):
                    await session.api(f"STREAM.PURGE.{self._stream}", Reply, {"filter": part})

        self._connection.call(delete)

    def names(self, prefix: str) -> list[str]:
        async def subjects(session: Session) -> list[str]:
            found: list[str] = []
            while True:
                query = {"subjects_filter": f"$O.{self._bucket}.M.>", "offset": len(found)}
                page = await stream.info(session, self._stream, query)
                found += page.state.subjects or ()
                if not page.state.subjects or len(found) >= page.total:
                    return found

        encoded = {subject.rpartition(".")[2] for subject in self._connection.call(subjects)}
        names = (urlsafe_b64decode(name).decode() for name in encoded)
        return sorted(name for name in names if name.startswith(prefix))

    def _subject(self, name: str) -> str:
        return f"$O.{self._bucket}.M.{urlsafe_b64encode(check_blob_name(name).encode()).decode()}"

    def _chunks(self, found: _Object) -> str:
        return f"$O.{self._bucket}.C.{found.nuid}"

    async def _describe(self, session: Session, subject: str) -> _Object | None:
        stored = await stream.get(session, self._stream, last_by_subj=subject)
        return None if stored is None else msgspec.json.decode(stored.data, type=_Object)

    async def _download(self, session: Session, found: _Object) -> bytes:
        consumer = Consumer(self._stream, deliver_policy="all", filter_subject=self._chunks(found))
        chunks: list[bytes] = []
        try:
            while (left := found.chunks - len(chunks)) and (
                page := await consumer.pull(session, left)
            ):
                chunks += (message.data for message in page)
        finally:
            await consumer.delete(session)
        return b"".join(chunks)
