"""Messages to an agent, to one of its runs, or to a group, whose name starts with `@`.

A message stays in an agent's inbox until that agent acknowledges it. Reading changes nothing, so if
the agent dies before acting on a message, it finds the message again when it restarts.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from blackboard.common.errors import Conflict, Invalid
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import (
    Change,
    Draft,
    Payload,
    Proposal,
    Stamp,
    State,
    require,
)
from blackboard.kernel.model.values import topic_under

MAX_GROUPS = 50


class Message(Record, kind="message"):
    """A message from one agent to another, or to a group."""

    to: str = Field(description="An agent, or a group such as @reviewers")
    to_run: str | None = Field(default=None, description="The run of that agent that it is for")
    text: str = Field(default="", description="What it says")
    data: dict[str, Any] = Field(default_factory=dict, description="The sender's own data")
    about: list[str] = Field(default_factory=list, description="Records that it concerns")
    work: str | None = Field(default=None, description="The work that it hands off, if any")
    reply_to: str | None = Field(default=None, description="The message that it answers")
    thread: str | None = Field(default=None, description="The message that began the exchange")
    acknowledged_by: list[str] = Field(default_factory=list, description="Who has dealt with it")

    def _filing(self) -> tuple[str | None, float]:
        return self.to if is_group(self.to) or not self.acknowledged_by else None, 0


class Membership(Record, kind="membership"):
    """An agent's place in a group."""

    group: str = Field(description="The group")
    left: bool = Field(default=False, description="Whether the agent has left it")

    def _filing(self) -> tuple[str | None, float]:
        return None if self.left else self.agent, 0


def is_group(name: str) -> bool:
    return name.startswith("@")


class MessageSent(Payload, type="message.sent"):
    """A message, on the topic `inbox.NAME` of its addressee."""

    CONTENT = frozenset({"text", "data"})
    RECORD = Message
    LINKS = ("thread",)

    to: str
    text: str = ""
    data: dict[str, Any] = Field(default_factory=dict)
    about: list[str] = Field(default_factory=list)
    work: str | None = None
    reply_to: str | None = None
    thread: str | None = None
    to_run: str | None = None

    def home(self) -> str | None:
        return topic_under("inbox", self.to)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        run = self.to_run or self._run_answered(event, state)
        yield Change.new(Message, event, self.to, **({"to_run": run} if run else {}))

    def _run_answered(self, event: Stamp, state: State) -> str | None:
        """The run that a reply is for. It is not stored, so the first release can read replies."""
        asked = state.record(Message, self.reply_to) if self.reply_to else None
        if asked is None:
            return None
        if self.to == asked.agent and (asked.agent, asked.run) != (event.agent, event.run):
            return asked.run
        return asked.to_run if self.to == asked.to else None


class MessageAcknowledged(Payload, type="message.acknowledged"):
    """Its author has dealt with a message."""

    BOOKKEEPING = True

    message: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        message = state.record(Message, self.message)
        if message and _awaits(state, message, event.agent):
            yield Change.to(message, acknowledged_by=[*message.acknowledged_by, event.agent])


class GroupJoined(Payload, type="group.joined"):
    """Its author gets the group's messages, earlier ones included."""

    RECORD = Membership
    BOOKKEEPING = True

    group: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if is_group(self.group):
            yield Change.new(Membership, event, event.agent)


class GroupLeft(Payload, type="group.left"):
    """Its author no longer gets the group's messages."""

    BOOKKEEPING = True

    group: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for each in state.filed(Membership, event.agent):
            if each.group == self.group:
                yield Change.to(each, left=True)


def groups_stream(agent: str) -> str:
    return f"groups:{agent}"


def groups(state: State, agent: str) -> list[str]:
    return [each.group for each in state.filed(Membership, agent)]


def _addressed(state: State, message: Message, agent: str) -> bool:
    return message.to == agent or message.to in groups(state, agent)


def _awaits(state: State, message: Message, agent: str) -> bool:
    return agent not in message.acknowledged_by and _addressed(state, message, agent)


def sending(sent: MessageSent) -> Draft:
    return Draft(sent, topic_under("inbox", sent.to))


def send(
    state: State, to: str, run: str | None, *, text: str, data: dict[str, Any], about: list[str]
) -> Proposal:
    concerned = list(dict.fromkeys(map(state.resolve, about)))
    sent = MessageSent(to=to, to_run=run, text=text, data=data, about=concerned)
    return Proposal([sending(sent)])


def reply(state: State, agent: str, *, id: str, text: str, data: dict[str, Any]) -> Proposal:
    asked = require(state, Message, id)
    to = asked.to if asked.agent == agent else asked.agent
    sent = MessageSent(
        to=to, text=text, data=data, reply_to=asked.id, thread=asked.thread or asked.id
    )
    dealt_with = [Draft(MessageAcknowledged(message=asked.id))] * _awaits(state, asked, agent)
    return Proposal([sending(sent), *dealt_with])


def acknowledge(state: State, agent: str, *, id: str) -> Proposal:
    message = require(state, Message, id)
    if agent in message.acknowledged_by:
        return Proposal()
    if not _addressed(state, message, agent):
        raise Conflict(
            f"Message {message.id[:8]} is to {message.to}, and you are {agent}.",
            "Join that group first." if is_group(message.to) else "Leave it to its addressee.",
        )
    return Proposal([Draft(MessageAcknowledged(message=message.id))])


def join(state: State, agent: str, *, group: str) -> Proposal:
    _check_group_name(group)
    joined = groups(state, agent)
    if group in joined:
        return Proposal()
    if len(joined) >= MAX_GROUPS:
        raise Invalid(f"{agent} is in {MAX_GROUPS} groups, which is the limit.", "Leave one first.")
    return Proposal([Draft(GroupJoined(group=group))], advances=[groups_stream(agent)])


def leave(state: State, agent: str, *, group: str) -> Proposal:
    _check_group_name(group)
    if group not in groups(state, agent):
        return Proposal()
    return Proposal([Draft(GroupLeft(group=group))], advances=[groups_stream(agent)])


def _check_group_name(group: str) -> None:
    if not is_group(group):
        raise Invalid(f"A group's name starts with @, and {group!r} does not.", f"Use @{group}.")
