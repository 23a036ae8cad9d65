"""The parts of a log as one connection knows them, and finding the one that writers use now.

A log that was never rolled has one part, and no directory. A roll closes a part in two steps: its
stream stops listening to writers, and then stores a *fence*, an empty message. The part's entries
are those before the fence, which all replicas agree on whichever of them has the new settings.

The fence comes at least `FENCE_SECONDS` after the stream was seen closed. So a write precedes the
fence if it was acknowledged within `FENCE_SECONDS` of the stream being seen open.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from nats.aio.msg import Msg

from blackboard.common.errors import Corrupt, Denied
from blackboard.log import checks
from blackboard.log.contract import MAX_ENTRY_BYTES, Cut, Entry, Head

from . import provision, stream
from .connection import Connection
from .directory import Directory, ListedPart, overtaken, read_directory
from .echoes import Echoes
from .publisher import Publisher
from .reader import EntryReader
from .subjects import Subjects
from .wire import Doubt, NoStream, Transient, Wire

FENCE_SECONDS = 0.1


class Part:
    """One stream. Its reader and publisher count in that stream's own sequences."""

    def __init__(self, parts: "Parts", connection: Connection, listed: ListedPart) -> None:
        self.token, self.after, self.time = listed.token, listed.after, listed.time
        self.subjects = parts.subjects.of_part(listed.token)
        self.echoes = Echoes(self.subjects)
        self.reader = EntryReader(connection, self.subjects, self._measure, self._check_kept)
        self.publisher = Publisher(
            connection.location, self.subjects, self.echoes, self.reader, self.after
        )
        self.highest = 0
        """A sequence that is known to be an entry's: the last one that a reply has named."""
        self.length: int | None = None
        """How many entries it has, once another part follows it."""
        self.open_at: float | None = None
        """When it was last seen open. None if it was last seen closed."""
        self._parts, self._location = parts, connection.location

    def placed(self, entry: Entry) -> Entry:
        """The entry with its sequence in the whole log."""
        return entry._replace(sequence=self.after + entry.sequence) if self.after else entry

    def surely_holds(self, sequences: Sequence[int], highest: int) -> bool:
        """Whether these acknowledged writes are known to precede any fence, without asking.

        `highest` is the part's `highest` from before they were sent.
        """
        open_at = self.open_at
        if min(sequences) <= highest or self.length is not None or open_at is None:
            return False
        unbroken = max(sequences) == highest + len(sequences)
        return unbroken or time.monotonic() - open_at < FENCE_SECONDS

    async def end(self, wire: Wire) -> Head | None:
        """The last entry before the fence, if there is a fence."""
        fences = self._parts.subjects.fence("*")
        try:
            fence = await stream.get(wire, self.subjects.stream, seq=1, next_by_subj=fences)
        except NoStream:
            return None
        if fence is None:
            return None
        try:
            last = await self.reader.read_back(wire, fence.seq - 1, MAX_ENTRY_BYTES)
        except Cut as cut:
            raise overtaken() from cut
        return Head(self.after + last.sequence, last.time)

    async def _measure(self, wire: Wire) -> None:
        await self._parts.head(wire)
        if self is not self._parts.present:
            self.reader.note(wire, await stream.info(wire, self.subjects.stream))

    async def _check_kept(self, wire: Wire, sequence: int) -> None:
        with suppress(Denied):
            await self._parts.reread(wire)
        if self not in self._parts.kept:
            raise checks.cut_away(self._location, self.after + sequence)


class Parts:
    """Only a part's `highest` and `open_at` are changed from outside the connection's loop."""

    def __init__(
        self,
        connection: Connection,
        subjects: Subjects,
        noted: Callable[[Wire, stream.Info], None],
        timed: Callable[[stream.Info], None],
    ) -> None:
        """Each answer about the present part goes to `noted`, or from the shortcut to `timed`."""
        self.subjects = subjects
        self.instance = ""
        self.directory: Directory | None = None
        self._connection, self._noted, self._timed = connection, noted, timed
        self._fences = {"subjects_filter": subjects.fence("*")}
        self._open_config: stream.Config | None = None
        """The settings of the last stream that was seen open."""
        self.kept = [Part(self, connection, ListedPart())]

    @property
    def present(self) -> Part:
        return self.kept[-1]

    async def ask(self, wire: Wire) -> stream.Info | None:
        """The present part's stream. The same answer tells whether it holds a fence."""
        return await stream.find(wire, self.present.subjects.stream, self._fences)

    def head_here(self, wire: Wire) -> Head | None:
        """The head by the shortcut, if nothing has changed but for new entries."""
        part, asked_at = self.present, time.monotonic()
        if part.open_at is None:
            return None
        answer = self._connection.ask(wire, stream.asking(wire, part.subjects.stream, self._fences))
        info = answer.decoded(stream.Info) if answer else None
        if (
            not info
            or info.config != self._open_config
            or info.state.subjects
            or info.is_leaderless
        ):
            return None
        self._timed(info)
        return _seen_open(part, info, asked_at)

    async def head(self, wire: Wire) -> Head:
        while True:
            part, asked_at = self.present, time.monotonic()
            info = await self.ask(wire)
            ours = info is not None and provision.instance_of(info.config) == self.instance
            if info and ours and is_open(info):
                return self.note_open(wire, part, info, asked_at)
            part.open_at = None
            try:
                await self.follow(wire)
            except Denied:
                if ours or self.directory:
                    raise
            if part is not self.present:
                continue
            if info is None:
                raise Doubt(checks.replaced(self._connection.location))
            if not ours:
                raise checks.replaced(self._connection.location)
            if provision.is_front(info.config) or not self.directory:
                raise Doubt(self.without_directory())
            directory = self.directory
            self.subjects.note_roll(part.subjects.stream, directory.site, directory.transformed)
            self._note(wire, part, info)
            head = await part.end(wire) if info.state.subjects else _last(part, info)
            if head is None:
                raise Transient("a replica is behind")
            part.highest = head.sequence - part.after
            return head

    def note_open(self, wire: Wire, part: Part, info: stream.Info, asked_at: float) -> Head:
        if not self.subjects.rolled:
            self.subjects.note(info.config)
        self._note(wire, part, info)
        self._open_config = info.config
        return _seen_open(part, info, asked_at)

    async def follow(self, wire: Wire) -> Directory | None:
        """Read the directory afresh, and go on to the part that it announces if that has begun."""
        directory = await self.reread(wire)
        while directory and directory.ready:
            if end := await self.present.end(wire):
                await self.adopt(directory.rolled(*end))
            elif await self.reread(wire) is directory:  # or a cut may have taken the fence away
                break
            directory = self.directory
        return self.directory

    async def reread(self, wire: Wire) -> Directory | None:
        found = await read_directory(wire, self.subjects)
        if found and found.instance == self.instance:
            await self.adopt(found)
        return self.directory

    async def adopt(self, new: Directory) -> None:
        if self.directory and new.recency <= self.directory.recency:
            return
        known, before = {part.token: part for part in self.kept}, self.present
        kept = [known.get(each.token) or Part(self, self._connection, each) for each in new.parts]
        for part, following in pairwise(kept):
            part.length = following.after - part.after
        self.directory, self.kept = new, kept
        if self.present is not before:
            before.open_at = None
            self.subjects.note_roll(self.present.subjects.stream, new.site, new.transformed)
            await before.echoes.close()

    async def finish_roll(self, wire: Wire) -> None:
        """Fence the present part if it is closed, and go on to the next. Any writer may."""
        part = self.present
        await self.head(wire)
        while part is self.present and part.open_at is None:
            directory = self.directory
            if not (directory and directory.ready):
                raise Doubt(self.without_directory())
            await asyncio.sleep(FENCE_SECONDS)
            await stream.put_after(wire, self.subjects.fence(part.token or self.instance), b"", 0)
            await self.head(wire)

    async def hear(self, message: Msg) -> int | None:
        """The sequence of the entry that this is an echo of, if that is known."""
        part = self.present
        if not message.subject.startswith(part.subjects.echoed):
            return None
        await part.echoes.hear(message)
        sequence = (message.headers or {}).get("Nats-Sequence", "")
        return part.after + int(sequence) if sequence.isdecimal() else None

    def without_directory(self) -> Corrupt:
        return Corrupt(
            f"The log at {self._connection.location} has been trimmed, and the stream "
            f"{self.subjects.directory}, which lists its parts, is missing or out of date.",
            "Restore all of the board's streams from the same backup.",
        )

    def _note(self, wire: Wire, part: Part, info: stream.Info) -> None:
        part.reader.note(wire, info)
        self._noted(wire, info)


def is_open(info: stream.Info) -> bool:
    """Whether the stream takes entries. `info` must come from `ask`, which counts the fences."""
    return provision.is_open(info.config) and not info.state.subjects


def _seen_open(part: Part, info: stream.Info, asked_at: float) -> Head:
    part.highest, part.open_at = info.state.last_seq, asked_at
    return _last(part, info)


def _last(part: Part, info: stream.Info) -> Head:
    if last := info.state.last_seq:
        return Head(part.after + last, max(0, stream.microseconds(info.state.last_ts)))
    return Head(part.after, part.time)
