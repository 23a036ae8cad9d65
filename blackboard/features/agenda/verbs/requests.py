"""Asking agents a question by publishing it, and answering one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from blackboard.common.errors import Conflict
from blackboard.features.agenda.model import waits
from blackboard.features.agenda.model.waits import EventReplied
from blackboard.features.agenda.queries.replies import first_reply, replied_to
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.kernel.index.changes import Interest, Marks, Source
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.values import Data, Duration, Name, Ref, Topic
from blackboard.kernel.write.calls import GiveBack
from blackboard.kernel.write.moments import view_holding
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import (
    Deferred,
    Verbs,
    deferring,
    given_topic,
    later,
    plain,
    verb,
)
from blackboard.kernel.write.waits import Again, Shared, Wait


def _answered(before: View, view: View) -> Iterator[Marks]:
    return (frozenset({request}) for request in replied_to(view, before.position))


_REPLIES = Source(_answered, EventReplied.TYPE)


class _ReplyWait(Wait[Event | None]):
    otherwise = None

    def __init__(self, session: Session, request: Event, timeout: float) -> None:
        super().__init__(session, Interest(_REPLIES, frozenset({frozenset({request.id})})), timeout)
        self._request, self.is_trimmed = request, False

    def look(self, view: View, shared: Shared) -> Event | Again | None:
        if reply := first_reply(view, self._request.id):
            return reply
        if self._request.position <= view.floor() and not view.event(self._request.id):
            self.is_trimmed = True  # with its replies, and it can have no more
            return None
        return Again.LATER


class _Request(Deferred[Event | None]):
    def __init__(
        self, session: Session, timeout: float, *published: object, key: str | None
    ) -> None:
        self._session, self._timeout = session, timeout
        publish = ObservationVerbs(session).publish
        self._publish = partial(publish, *plain(published), idempotency_key=key)
        self._publish_aio = partial(publish.aio, *plain(published), idempotency_key=key)

    def result(self, give_back: GiveBack[Event | None] | None = None) -> Event | None:
        asked = self._publish()
        wait = _ReplyWait(self._session, asked, self._timeout)
        return wait.result() or self._trimmed(asked, wait)

    async def aio(self, give_back: GiveBack[Event | None] | None = None) -> Event | None:
        import asyncio

        asked = await self._publish_aio()
        wait = _ReplyWait(self._session, asked, self._timeout)
        return await wait.aio() or await asyncio.to_thread(self._trimmed, asked, wait)

    def _trimmed(self, request: Event, wait: _ReplyWait) -> Event | None:
        """The reply from cold storage, in case a trim took it before the wait saw it."""
        reply = first_reply(view_holding(self._session, request.id), request.id)
        if wait.is_trimmed and not reply:
            raise Conflict(
                f"The request {request.id} was trimmed unanswered, so it can have no reply.",
                "Ask again, with a new idempotency key if you gave one. Have trims leave more "
                "recent history than a request may wait.",
            )
        return reply


class RequestVerbs(Verbs):
    @deferring
    @verb(writes=True, topics=given_topic)
    def request(
        self, topic: Topic, data: Data, *, timeout: Duration, idempotency_key: Name | None = None
    ) -> Event | None:
        """Publish an event, and give the first reply to it, or nothing if none comes in time.

        Args:
            topic: A topic that wakes the agent which is to answer, with `wake.reply`.
            data: A JSON object; in Python, a mapping or a pydantic model.
            timeout: How long to wait.

        Example:
            blackboard request ask.price '{"item": 7}' --timeout 1s
        """
        return later(_Request(self._session, plain(timeout), topic, data, key=idempotency_key))


class ReplyVerbs(Verbs):
    @verb(writes=True)
    def reply(self, request: Ref, data: Data, *, idempotency_key: Name | None = None) -> Event:
        """Answer a request from outside a handler.

        Args:
            request: The event that `request` published.
            data: A JSON object; in Python, a mapping or a pydantic model.

        Example:
            blackboard agenda reply 3fa85f64 '{"price": 12}'
        """
        session = self._session
        if not session.author.cause:
            asked = session.view().resolve(plain(request))
            session = replace(session, author=session.author._replace(cause=asked))
        told = plain({"request": request, "data": data})
        return session.record(
            Event, command("reply", waits.reply, idempotency_key, blind=True, **told)
        )
