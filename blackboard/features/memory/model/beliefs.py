"""Rival answers to a question, and how much confidence the evidence gives each.

Invariant: each agent and each source counts once for an answer, through its first standing record.
So repeating an answer, even with more confidence, changes nothing. Beliefs are computed when they
are read, and never stored.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from blackboard.features.decisions.model import Decision
from blackboard.features.observations.model import Observation
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import as_data, name, quoted, short

from .search_terms import STOP_WORDS, terms
from .trust import UNKNOWN

_SUREST = 0.9999
"""Confidence is capped here, so that contrary evidence can always lower it."""
_SHOWN = 5
_ALIKE = 0.7
_COMPARED_CHARS = 2000
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEGATION = re.compile(r"\b(?:no longer|no|not|never|cannot|\w+n['\u2019]t)\b", re.IGNORECASE)


class Belief(Frozen):
    """One side of a question."""

    value: Any = Field(description="The answer; for a record that gives none, its text")
    confidence: float = Field(description="How sure all the evidence makes it, from 0 to 1")
    voices: list[str] = Field(description="The agents that count for it, each once")
    about: str | None = Field(description="The question")
    id: str = Field(description="The first standing record that states it")
    evidence: list[Observation] = Field(description="What states or supports it, oldest first")
    against: list[Observation] = Field(description="What contradicts it by name")

    def __str__(self) -> str:
        lines = [f"{self.confidence:.2f} {as_data(self.value, 200)} ({short(self.id)})"]
        for word, records in (("for", self.evidence), ("against", self.against)):
            lines += [
                f"  {word}: {short(each.id)} by {name(each.agent)}: {quoted(each.text, 120)}"
                for each in records[:_SHOWN]
            ]
            if len(records) > _SHOWN:
                lines.append(f"  {word}: {len(records) - _SHOWN} more")
        return "\n".join(lines)


class Dispute(Frozen):
    """Standing records that cannot all be right."""

    kind: Literal["values", "contradiction", "suggested"] = Field(
        description="Rival values, a stated contradiction, or only a guess from like wording"
    )
    about: str | None = Field(description="The question, if they name one")
    rivals: list[Belief] = Field(description="The sides, best first")

    def __str__(self) -> str:
        title = f"{self.kind}{f' of {name(self.about)}' if self.about else ''}:"
        return "\n".join([title, *map(str, self.rivals)]).replace("\n", "\n  ")


class Side(NamedTuple):
    """A statement, with the standing records for it and against it, oldest first."""

    statement: Observation | Decision
    evidence: list[Observation]
    against: list[Observation]


def answer(record: Observation) -> str | None:
    """The record's value as canonical JSON, for comparing. None if it answers no question."""
    if record.about is None or record.value is None:
        return None
    if isinstance(record.value, str):
        return json.dumps(record.value)
    return json.dumps(json.loads(json.dumps(record.value), parse_float=_number), sort_keys=True)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def question_of(record: Observation | Decision) -> str:
    """The question that a record answers. If it names none, its own id serves as the question."""
    return (isinstance(record, Observation) and record.about) or record.id


def voices(records: Iterable[Observation], besides: Iterable[str] = ()) -> list[Observation]:
    """The records that count: one for each agent and each source, apart from `besides`.

    A record whose source is another agent counts as that agent's.
    """
    heard, counted = set(besides), []
    for record in records:
        if heard.isdisjoint(names := _names(record)):
            counted.append(record)
            heard |= names
        heard.add(record.agent)
    return counted


def _names(record: Observation) -> set[str]:
    if record.source:
        return {record.agent, record.source, " ".join(record.source.casefold().split())}
    return {record.agent}


def weighed(sides: Sequence[Side], trust: Callable[[str], float]) -> list[Belief]:
    """Weigh each side against its rivals, its critics and a fixed doubt. Best first."""

    def odds(records: list[Observation]) -> float:
        """The odds that these records give together. Trust scales how much each one counts."""
        surprise = sum(
            -math.log(1 - min(max(each.confidence, 0), _SUREST)) * trust(each.agent) / UNKNOWN
            for each in records
        )
        return math.expm1(min(surprise, 500))

    heard = [voices(side.evidence) for side in sides]
    strengths = [odds(each) for each in heard]
    sides_taken = Counter(each.agent for own in heard for each in own)
    total, beliefs = 1 + sum(strengths), []
    for side, own, strength in zip(sides, heard, strengths, strict=True):
        # A critic who backs a rival side already counts in `total`, so is not counted again.
        allies = {each.agent for each in own}
        named = (voice for each in side.against for voice in _names(each))
        rivals = (voice for voice in named if sides_taken[voice] > (voice in allies))
        critics = odds(voices(side.against, rivals))
        statement = side.statement
        about = statement.about if isinstance(statement, Observation) else None
        belief = Belief(
            value=_stated(statement),
            confidence=round(strength / (total + critics), 6),
            voices=[each.agent for each in own],
            about=about,
            id=statement.id,
            evidence=side.evidence,
            against=side.against,
        )
        beliefs.append(belief)
    return sorted(beliefs, key=lambda each: -each.confidence)


def _stated(statement: Observation | Decision) -> Any:
    if isinstance(statement, Decision):
        return statement.choice
    return statement.text if answer(statement) is None else statement.value


class Gist(NamedTuple):
    """What `seem_opposed` compares of a text: its words, its numbers and any negation."""

    words: frozenset[str]
    numbers: tuple[str, ...]
    negated: bool


def gist(text: str) -> Gist:
    text = text[:_COMPARED_CHARS]
    words = frozenset(terms(_NEGATION.sub(" ", _NUMBER.sub(" ", text)))) - STOP_WORDS
    return Gist(words, tuple(_NUMBER.findall(text)), bool(_NEGATION.search(text)))


def seem_opposed(one: Gist, other: Gist) -> bool:
    """Whether two texts are nearly the same, but differ in a number or a negation."""
    recounted = one.numbers and other.numbers and one.numbers != other.numbers
    if not recounted and one.negated == other.negated:
        return False
    return len(one.words & other.words) > _ALIKE * len(one.words | other.words)
