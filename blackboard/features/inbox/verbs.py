"""Sending, reading and acknowledging messages, and joining groups."""

import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

from blackboard.common.delivery import caution
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Count, Data, Name, Ref, Refs, Text
from blackboard.kernel.write.moments import holding, written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.kernel.write.writer import Command

from . import model
from .model import Message
from .queries import addresses, messages


class InboxVerbs(Verbs):
    """Messages and hand-offs to an agent, a run or a group."""

    @verb(writes=True)
    def send(
        self,
        to: Name,
        text: Text,
        *,
        about: Refs = (),
        data: Data | None = None,
        idempotency_key: Name | None = None,
    ) -> Message:
        """Leave a message. It wakes whoever subscribes to `inbox.NAME`.

        Args:
            to: An agent, a group such as @reviewers, or one run: RUN or AGENT/RUN.
            about: Records that it concerns.
            data: A JSON object of your own.

        Example:
            blackboard inbox send reviewer "The index is ready to look at"
        """
        sending = command(
            "inbox.send",
            _send,
            idempotency_key,
            to=to,
            text=text,
            data=data or {},
            about=about or [],
        )
        return self._sent(sending)

    @verb(writes=True)
    def reply(
        self, id: Ref, text: Text, *, data: Data | None = None, idempotency_key: Name | None = None
    ) -> Message:
        """Reply to a message's sender. This also acknowledges the message.

        Example:
            blackboard inbox reply 51c0de "Looks right"
        """
        replying = self._mine(model.reply, idempotency_key, id=id, text=text, data=data or {})
        return self._session.record(Message, replying)

    @verb(writes=True)
    def acknowledge(self, id: Ref, *, idempotency_key: Name | None = None) -> Message:
        """Take a message out of your inbox. Other members of a group still have it in theirs.

        Example:
            blackboard inbox acknowledge 51c0de
        """
        view = written(self._session, self._mine(model.acknowledge, idempotency_key, id=id))
        return require(view, Message, plain(id))

    @verb(writes=True)
    def join(self, group: Name, *, idempotency_key: Name | None = None) -> builtins.list[str]:
        """Get a group's messages, earlier ones included. Returns the groups that you are in.

        Example:
            blackboard inbox join @reviewers
        """
        view = written(self._session, self._mine(model.join, idempotency_key, group=group))
        return model.groups(view, self._session.author.agent)

    @verb(writes=True)
    def leave(self, group: Name, *, idempotency_key: Name | None = None) -> builtins.list[str]:
        """Stop getting a group's messages. Returns the groups that you are still in.

        Example:
            blackboard inbox leave @reviewers
        """
        view = written(self._session, self._mine(model.leave, idempotency_key, group=group))
        return model.groups(view, self._session.author.agent)

    @verb
    def thread(
        self, id: Ref, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Message]:
        """List the whole exchange that a message is part of, oldest first.

        Example:
            blackboard inbox thread 51c0de
        """

        def select(view: View) -> Selection[Message]:
            message = require(view, Message, plain(id))
            return messages.thread(view, require(view, Message, message.thread or message.id))

        return page(holding(self._session, plain(id)), select, limit, cursor)

    @verb
    def list(self, *, limit: Count | None = None, cursor: Name | None = None) -> Page[Message]:
        """List the messages that you have not acknowledged, oldest first.

        Example:
            blackboard inbox list
        """
        agent, run = self._session.author[:2]
        return page(self._session, lambda view: messages.waiting(view, agent, run), limit, cursor)

    def _sent(self, sending: Command) -> Message:
        accepted = self._session.write(sending)
        assert accepted is not None
        message = self._session.made(Message, accepted)
        if doubt := addresses.doubt(self._session.after(accepted), message):
            caution(doubt)
        return message

    def _mine(self, rule: Callable[..., Proposal], key: str | None, /, **request: Any) -> Command:
        mine = partial(rule, agent=self._session.author.agent)
        return command(f"inbox.{rule.__name__}", mine, key, **request)


def _send(view: View, *, to: str, **message: Any) -> Proposal:
    return model.send(view, *addresses.resolved(view, to), **message)
