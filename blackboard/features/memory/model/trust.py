"""Trust: how far an agent is believed. An owner sets it, or it is learned from other agents.

A judge is an agent that later agreed or disagreed with one of this agent's findings. Invariant: an
agent cannot judge itself, and one judge's votes weigh no more than `MOST_FROM_ONE_JUDGE`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from itertools import chain
from typing import NamedTuple

from pydantic import Field

from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

UNKNOWN = 0.5
"""The trust in an agent of whom nothing is known."""
MOST_FROM_ONE_JUDGE = 5


class TrustSetting(Record, kind="trust_setting"):
    """An owner's setting of how far to believe an agent."""

    name: str = Field(description="The agent")
    trust: float | None = Field(
        default=None, description="From 0 to 1; null leaves it to be learned"
    )
    reason: str = Field(default="", description="Why")
    status: str = Field(default="current", description="current or superseded")

    def _filing(self) -> tuple[str | None, float]:
        return self.name if self.status == "current" else None, 0


class TrustSet(Payload, type="admin.trust_set"):
    """An owner fixes an agent's trust, or leaves it to be learned again."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    RECORD = TrustSetting
    BOOKKEEPING = True

    name: str
    trust: float | None = Field(default=None, ge=0, le=1)
    reason: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if earlier := state.occupant(TrustSetting, self.name):
            yield Change.to(earlier, status="superseded")
        yield Change.new(TrustSetting, event, self.name)


class Trust(Frozen):
    """How far one agent is believed, and why."""

    agent: str = Field(description="The agent")
    trust: float = Field(description="From 0 to 1; 0.5 when nothing is known")
    learned: float = Field(description="What its findings have earned, which a setting overrides")
    confirmed: int = Field(description="How often another agent later agreed with a finding")
    refuted: int = Field(description="How often another agent later disagreed with one")
    set_by: str | None = Field(description="The owner who fixed it, if one did")
    reason: str = Field(description="The owner's reason")


class Judgement(NamedTuple):
    """Who judged an agent's findings on one question, and which of them agreed."""

    judges: list[str]
    agreeing: list[str]


class Tally:
    """All the judgements of one agent's findings, counted by judge."""

    def __init__(self, by_question: dict[str, Judgement]) -> None:
        self._by_question, judgements = by_question, by_question.values()
        self.said = Counter(chain.from_iterable(each.judges for each in judgements))
        self.agreed = Counter(chain.from_iterable(each.agreeing for each in judgements))

    def learned(self, settings: Mapping[str, float], besides: Set[str] = frozenset()) -> float:
        """The weighted share of votes that agreed, after adding two votes for and two against.

        `settings` has the trust of judges whose trust an owner has set. `besides` has questions to
        leave out.
        """
        said, agreed, most = dict(self.said), dict(self.agreed), MOST_FROM_ONE_JUDGE
        for question in self._by_question.keys() & besides:
            for judge in self._by_question[question].judges:
                said[judge] -= 1
            for judge in self._by_question[question].agreeing:
                agreed[judge] -= 1
        weights = {judge: 1 if votes <= most else most / votes for judge, votes in said.items()}
        for judge in weights.keys() & settings.keys():
            weights[judge] *= settings[judge] / UNKNOWN
        in_favour = sum([weights[judge] * votes for judge, votes in agreed.items()])
        in_all = sum([weights[judge] * votes for judge, votes in said.items()])
        return (2 + in_favour) / (4 + in_all)


def set_trust(state: State, *, name: str, trust: float | None, reason: str) -> Proposal:
    return Proposal([Draft(TrustSet(name=name, trust=trust, reason=reason))])


def fixed(state: State, agent: str) -> float | None:
    """The trust that an owner has set for an agent, if any."""
    setting = state.occupant(TrustSetting, agent)
    return setting.trust if setting else None
