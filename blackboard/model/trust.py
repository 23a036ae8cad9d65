"""How far an agent is believed: what the owner says, or else what its findings have earned.

Invariant: nothing that an agent says of its own findings moves its trust, and no one judge can
move it further than a few findings would.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import Field

from .frozen import Frozen
from .records import Record
from .rules import Change, Draft, Payload, Proposal, Stamp, State, changed, created

UNKNOWN = 0.5
MOST_FROM_ONE_JUDGE = 5


class TrustSetting(Record, kind="trust_setting"):
    """The owner's word on how far to believe an agent."""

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
            yield changed(earlier, status="superseded")
        yield created(TrustSetting, event, self.name)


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
    """One agent's later word on another's finding."""

    matter: str
    """The question that the finding answers, or else its id."""
    judge: str
    agrees: bool


def set_trust(state: State, *, name: str, trust: float | None, reason: str) -> Proposal:
    return Proposal([Draft(TrustSet(name=name, trust=trust, reason=reason))])


def fixed(state: State, agent: str) -> float | None:
    setting = state.occupant(TrustSetting, agent)
    return setting.trust if setting else None


def learned(state: State, judgements: Iterable[Judgement]) -> float:
    """The share that agreed, starting from two for and two against."""
    said: dict[str, list[bool]] = defaultdict(list)
    for each in judgements:
        said[each.judge].append(each.agrees)
    agreed, heard = 2.0, 4.0
    for judge, words in said.items():
        standing = fixed(state, judge)
        weight = min(1, MOST_FROM_ONE_JUDGE / len(words))
        weight *= 1 if standing is None else standing / UNKNOWN
        agreed += weight * sum(words)
        heard += weight * len(words)
    return agreed / heard
