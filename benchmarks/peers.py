"""A board and its peers behind one face. Each has its defaults, and its quickest way to load.

`write(n, note)` stores one note, `load(notes, n)` many from the nth on, and `read(key(n))` gives
the nth one's text.
"""

import asyncio
import logging
import os
import sqlite3
import time
from contextlib import closing
from functools import partial

import nats
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate

from blackboard import Board
from blackboard.features.recall.queries import embedders

from . import machine
from .harness import seconds

BATCH = 1000


class Store:
    most = 100_000
    """How many notes to load. The slow get fewer, which can only flatter them."""

    def __init__(self, bench, stack):
        self.bench, self.folder = bench, bench.folder / type(self).__name__
        self.folder.mkdir()
        self.open(stack)

    def key(self, n):
        return str(n)

    def call(self, work, *arguments):
        return work(*arguments)

    def timed(self, work, calls):
        return [seconds(partial(work, *arguments)) for arguments in calls]

    def syncs(self):
        return machine.sqlite_syncs(self.folder)

    def remark(self):
        """On where the time has gone since the last remark."""
        return ""


def batches(notes, start):
    numbered = list(enumerate(notes, start))
    return (numbered[at : at + BATCH] for at in range(0, len(notes), BATCH))


class Ours(Store):
    name = "the board"

    def open(self, stack):
        self.board = stack.enter_context(self.bench.board())
        self.apart = stack.enter_context(Board.open(self.board.location))

    def write(self, n, note):
        self.board.observe(**note)

    def load(self, notes, start):
        self.board.observe_many(notes)

    def key(self, n):
        """Found through another handle, so as to warm none of the first one's caches."""
        return self.apart.events(after=self.apart.events(limit=1)[0].position + n - 1, limit=1)[
            0
        ].id

    def read(self, key):
        return self.board.get(key).text

    def syncs(self):
        return machine.board_syncs(self.bench, self.board)


class BareSQLite(Store):
    name, table = "bare SQLite", "TABLE t (text)"

    def open(self, stack):
        self.db = stack.enter_context(closing(sqlite3.connect(self.folder / "bare.db")))
        self.db.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE {self.table}"
        )
        self.db.isolation_level = None

    def write(self, n, note):
        self.db.execute("INSERT INTO t VALUES (?)", [note["text"]])

    def load(self, notes, start):
        for batch in batches(notes, start):
            self.db.execute("BEGIN")
            self.db.executemany("INSERT INTO t VALUES (?)", [[note["text"]] for _, note in batch])
            self.db.execute("COMMIT")

    def key(self, n):
        return n + 1

    def read(self, key):
        return self.db.execute("SELECT text FROM t WHERE rowid = ?", [key]).fetchone()[0]


class BareSearch(BareSQLite):
    name, table = "bare SQLite with FTS5", "VIRTUAL TABLE t USING fts5(text, tokenize = porter)"


class BareNats(Store):
    """A message a note. It is timed inside its event loop, so pays for no hop between threads."""

    name, most = "bare nats-py", 20_000

    def open(self, stack):
        self.run = stack.enter_context(asyncio.Runner()).run
        client = self.run(nats.connect(self.bench.server_url))
        stack.callback(lambda: self.run(client.close()))
        self.jetstream = client.jetstream()
        self.run(self.jetstream.add_stream(name="bare", subjects=["bare"], allow_direct=True))

    async def write(self, n, note):
        await self.jetstream.publish("bare", note["text"].encode())

    async def load(self, notes, start):
        for batch in batches(notes, start):
            texts = (note["text"].encode() for _, note in batch)
            await asyncio.gather(*[await self.jetstream.publish_async("bare", t) for t in texts])

    def key(self, n):
        return n + 1

    async def read(self, key):
        return (await self.jetstream.get_msg("bare", key, direct=True)).data.decode()

    def call(self, work, *arguments):
        return self.run(work(*arguments))

    def timed(self, work, calls):
        async def inside():
            timings = []
            for arguments in calls:
                start = time.perf_counter()
                await work(*arguments)
                timings.append(time.perf_counter() - start)
            return timings

        return self.run(inside())

    def syncs(self):
        return machine.server_syncs(self.bench.server_store)


class LangGraph(Store):
    name = "LangGraph's SqliteStore"

    def open(self, stack):
        from langgraph.store.sqlite import SqliteStore

        self.store = stack.enter_context(SqliteStore.from_conn_string(f"{self.folder}/store.db"))
        self.store.setup()

    def write(self, n, note):
        self.store.put(("notes",), str(n), note)

    def load(self, notes, start):
        from langgraph.store.base import PutOp

        for batch in batches(notes, start):
            self.store.batch([PutOp(("notes",), str(n), note) for n, note in batch])

    def read(self, key):
        return self.store.get(("notes",), key).value["text"]


class Note(Aggregate):
    def __init__(self, topic, text, confidence):
        self.topic, self.text, self.confidence = topic, text, confidence


class EventSourcing(Store):
    name, most = "eventsourcing on SQLite", 20_000

    def open(self, stack):
        file = f"{self.folder}/events.db"
        self.app = Application(
            {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": file}
        )
        stack.callback(self.app.close)
        self.ids = []

    def write(self, n, note):
        self.app.save(Note(**note))

    def load(self, notes, start):
        for batch in batches(notes, start):
            made = [Note(**note) for _, note in batch]
            self.app.save(*made)
            self.ids += (each.id for each in made)

    def key(self, n):
        return self.ids[n]

    def read(self, key):
        return self.app.repository.get(key).text


class Mem0(Store):
    """With no LLM, on its local Qdrant, and with the model of our `semantic` extra.

    It always embeds what it stores, so it has done more than the others when a write returns.
    """

    name, most = "mem0", 500

    def open(self, stack):
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(self.folder))
        logging.getLogger("mem0").setLevel(logging.ERROR)  # it warns of each extra that it lacks
        from mem0 import Memory

        self.model = embedders.configured()
        self.model.load()
        width = len(self.model.embed(["x"])[0])
        vectors = {"path": f"{self.folder}/vectors", "on_disk": True, "embedding_model_dims": width}
        # It makes clients for an LLM, which goes unused, and for an embedder, which we replace.
        unused = {"config": {"api_key": "unused"}, "provider": "openai"}
        self.memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": f"{self.folder}/history.db",
                "llm": unused,
                "embedder": unused,
            }
        )
        self.memory.embedding_model = self
        stack.callback(self.memory.close)
        stack.callback(self.memory.vector_store.client.close)
        self.embedding = self.adding = 0
        self.ids = []

    def embed(self, text, memory_action=None):
        start = time.perf_counter()
        vector = self.model.embed([text])[0].tolist()
        self.embedding += time.perf_counter() - start
        return vector

    def add(self, notes):
        start = time.perf_counter()
        messages = [{"role": "user", "content": note["text"]} for note in notes]
        added = self.memory.add(messages, agent_id="bench", infer=False)["results"]
        self.adding += time.perf_counter() - start
        return [each["id"] for each in added]

    def write(self, n, note):
        self.add([note])

    def load(self, notes, start):
        self.ids[start:] = self.add(notes) if notes else []

    def key(self, n):
        return self.ids[n]

    def read(self, key):
        return self.memory.get(key)["memory"]

    def remark(self):
        said = f"; {self.embedding / self.adding:.0%} of it is embedding" if self.adding else ""
        self.embedding = self.adding = 0
        return said
