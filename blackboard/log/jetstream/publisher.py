"""Publishing entries: all are sent before any acknowledgement is awaited, and each fails singly.

No message carries `Nats-Msg-Id`: a cluster may call the retry of a lost race a duplicate, and store
nothing.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from blackboard.common.errors import BlackboardError, Denied
from blackboard.log.contract import FREE_LANE, Appended, Cut, Entry, Stale

from . import refusals, stream
from .connection import Connection
from .echoes import Echoes
from .reader import EntryReader
from .subjects import SITE_HEADER, Subjects
from .wire import LostRace, Refusal, Request, Transient, Wire


@dataclass(slots=True)
class Sending:
    """One append, through all its tries."""

    data: bytes
    lane: str
    expected: int | None
    outcome: Appended | None = None
    sequence: int = 0
    """Where in its stream the server says that it has stored it."""
    trouble: Exception | None = None
    """Why the last try failed, if another may succeed."""


class Publisher:
    """Only `publish_here` may be called from outside the connection's loop."""

    def __init__(
        self, location: str, subjects: Subjects, echoes: Echoes, reader: EntryReader, after: int
    ) -> None:
        """`after` is the log's sequence before this stream's first."""
        self._after = after
        self._location, self._subjects = location, subjects
        self._echoes, self._reader = echoes, reader

    async def publish(self, wire: Wire, sendings: Sequence[Sending]) -> None:
        """Send them all, and set one of `sequence`, `outcome` and `trouble` on each."""
        if not sendings:
            return
        replies = await self._subjects.write(wire, partial(self._send, wire, sendings))
        unconditional = []
        for each, reply in zip(sendings, replies, strict=True):
            if isinstance(reply, stream.Ack) and reply.seq:
                each.sequence = reply.seq
            elif isinstance(reply, stream.Ack):
                each.trouble = Transient("the write was not acknowledged")
            elif not isinstance(reply, LostRace):
                self._note_failure(each, reply)
            elif each.expected and self._subjects.transformed and str(reply).endswith(": 0"):
                # A 2.10 cluster tests the condition on the subject before its transform, and finds
                # that empty. So go without: the fold sets aside a commit that has lost its race.
                each.expected = None
                unconditional.append(each)
            else:
                each.outcome = Stale(each.lane)
        await self.publish(wire, unconditional)

    def publish_here(self, connection: Connection, wire: Wire, sending: Sending) -> Entry | None:
        """Try the shortcut, on the caller's thread. Gives the entry if its echo has come too.

        The sending gets a sequence if it is acknowledged, and a trouble if its fate is unknown.
        If it was refused it gets neither, and `publish` will find out why.
        """
        if (site := self._subjects.settled_site(wire)) is None:
            return None
        echoed = self._subjects.echoed + self._echoes.route_of(sending.lane)
        self._echoes.forget()
        if not (answer := connection.ask(wire, self._request(sending, site), echoed)):
            return None
        if (ack := answer.decoded(stream.Ack)) is None:
            sending.trouble = Transient("the write was not acknowledged")
            return None
        sending.sequence = 0 if ack.error else ack.seq
        newest_first = map(self._echoes.sequence_and_time, reversed(answer.heard))
        for sequence, time in filter(None, newest_first):  # a restored stream repeats sequences
            if sequence == sending.sequence:
                return Entry(self._after + sequence, time, sending.lane, sending.data)
        return None

    async def confirm(self, wire: Wire, sendings: Sequence[Sending]) -> None:
        """Learn the times of entries that are acknowledged: from echoes, or else by asking."""
        unheard = []
        for each in sendings:
            if time := self._echoes.time_of(each.sequence):
                each.outcome = Entry(self._after + each.sequence, time, each.lane, each.data)
            else:
                unheard.append(self._read_back(wire, each))
        if unheard:
            await (unheard[0] if len(unheard) == 1 else asyncio.gather(*unheard))

    async def _send(
        self, wire: Wire, sendings: Sequence[Sending], site: str
    ) -> list[stream.Ack | Exception]:
        self._echoes.forget()
        for each in sendings:
            await self._echoes.listen(wire, each.lane, len(sendings))
        replies = await wire.pipeline([self._request(each, site) for each in sendings], stream.Ack)
        if isinstance(replies[0], Denied) and all(isinstance(each, Denied) for each in replies):
            raise replies[0]  # another site's subjects may be allowed
        return replies

    def _request(self, sending: Sending, site: str) -> Request:
        subjects = self._subjects
        headers = {SITE_HEADER: subjects.site} if subjects.site else {}
        if sending.lane != FREE_LANE and sending.expected is not None:
            headers[stream.EXPECTED] = str(max(0, sending.expected - self._after))
        subject = subjects.entries(site) + self._echoes.route_of(sending.lane)
        return Request(subject, sending.data, headers or None)

    async def _read_back(self, wire: Wire, sending: Sending) -> None:
        try:
            stored = await self._reader.read_back(wire, sending.sequence, len(sending.data))
        except Cut:
            sending.sequence, sending.trouble = 0, Transient("the log was trimmed meanwhile")
            return
        except Exception as failure:
            self._note_failure(sending, failure)
            return
        if (stored.lane, stored.data) == (sending.lane, sending.data):
            sending.outcome = stored._replace(sequence=self._after + stored.sequence)
        else:
            sending.sequence = 0
            sending.trouble = Transient("the server lost a write that it had acknowledged")

    def _note_failure(self, sending: Sending, failure: Exception) -> None:
        if isinstance(failure, Refusal):
            refusal, failure = failure, refusals.judge(self._location, failure)
            failure.__cause__ = refusal
        if isinstance(failure, BlackboardError):
            sending.outcome = failure
        else:
            sending.trouble = failure
