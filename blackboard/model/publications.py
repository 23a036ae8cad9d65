"""Events of the user's own. They wake subscribers and make no record."""

from typing import Any

from pydantic import Field

from .rules import Draft, Payload, Proposal, State
from .topics import IN_FORCE, TOPICS_STREAM, TopicSchema, check_topic


class EventPublished(Payload, type="event.published"):
    """An event of the user's own."""

    CONTENT = frozenset({"data"})

    data: dict[str, Any] = Field(default_factory=dict)

    def home(self) -> str | None:
        return None


def publish(state: State, *, topic: str, data: dict[str, Any]) -> Proposal:
    check_topic(state.filed(TopicSchema, IN_FORCE), topic, data)
    return Proposal([Draft(EventPublished(data=data), topic)], rests_on=[TOPICS_STREAM])
