"""Computing trust from how agents agreed or disagreed with each other's findings.

If a hundred agents answer one question, there are five thousand pairs of author and judge. So each
question's answers are read once for all agents, and a pair costs one step of a comprehension.
"""

from collections import defaultdict
from collections.abc import Set
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from blackboard.features.decisions.model import Decision
from blackboard.features.memory.model import trust
from blackboard.features.memory.model.beliefs import answer, question_of
from blackboard.features.memory.model.trust import Judgement, Tally
from blackboard.features.observations.model import Observation
from blackboard.kernel.index.tables import Tables
from blackboard.kernel.index.view import View

from .links import statement

RECENT = 100
"""How many of an agent's latest findings count, and how many later records judge each."""
_Vote = tuple[int, str, bool]
"""An opinion's position, its judge, and whether it agrees with the finding."""


class _Opinion(NamedTuple):
    """A record that may agree or disagree with another agent's finding."""

    position: int
    judge: str
    value: str
    """Its answer to the question, or else its link to the finding: supports or contradicts."""
    source: str | None
    recorded_at: datetime


class _Finding(NamedTuple):
    agent: str
    echoes: frozenset[str]
    """Its author and its source. A record that cites either is not independent of it."""
    expires_at: datetime | None


class _Question(NamedTuple):
    opinions: list[_Opinion]
    answers: dict[str, list[tuple[_Finding, str, int]]]
    """For each agent's answers: the finding, its value, and how many opinions came before it."""


class _Tallies:
    """Each agent's tally at one position, computed when it is first asked for."""

    def __init__(self, version: object) -> None:
        self.version = version
        self._agents: dict[str, Tally] = {}
        self._questions: dict[str, _Question] = {}

    def of(self, view: View, agent: str) -> Tally:
        if agent not in self._agents:
            self._agents[agent] = Tally(self._gathered(view, agent))
        return self._agents[agent]

    def _gathered(self, view: View, agent: str) -> dict[str, Judgement]:
        tested = view.query(
            "SELECT relation, target FROM links INDEXED BY links_by_author"
            f" WHERE author = ? AND origin <= ? ORDER BY origin DESC LIMIT {RECENT}",
            (agent, view.position),
        )
        said: dict[str, list[_Vote]] = defaultdict(list)
        for relation, target in dict.fromkeys(tested):
            if relation == "about":
                said[target] += self._answered(view, target, agent)
            elif finding := statement(view, target):
                later = view.naming(Observation, relation, target, RECENT)
                opinions = [_opinion(each, relation) for each in later if _may_judge(each)]
                said[question_of(finding)] += _votes(_finding(finding), "supports", opinions)
        return {each: _last_votes(votes) for each, votes in said.items() if votes}

    def _answered(self, view: View, about: str, agent: str) -> list[_Vote]:
        """The votes on an agent's answers. An opinion judges the agent's last answer before it."""
        if about not in self._questions:
            self._questions[about] = _question(view.naming(Observation, "about", about, RECENT))
        opinions, answers = self._questions[about]
        votes, end = [], len(opinions)
        for finding, value, start in reversed(answers.get(agent, [])):
            votes += _votes(finding, value, opinions[start:end])
            end = start
        return votes


_cache: WeakKeyDictionary[Tables, _Tallies] = WeakKeyDictionary()
"""Each index's tallies, kept until a new link is written or something is erased or trimmed."""


class TrustReader:
    """Computes agents' trust in one view."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._tallies: tuple[_Tallies, View] | None = None
        self._asked: set[str] = set()
        self._settings: dict[str, float] = {}

    def trust(self, agent: str, besides: Set[str] = frozenset()) -> float:
        """From 0 to 1, and 0.5 if nothing is known. `besides` has questions to leave out."""
        self._look_up({agent})
        return self._settings[agent] if agent in self._settings else self.learned(agent, besides)

    def learned(self, agent: str, besides: Set[str] = frozenset()) -> float:
        tally = self.tally(agent)
        self._look_up(set(tally.said))
        return tally.learned(self._settings, besides)

    def tally(self, agent: str) -> Tally:
        """The judgements of an agent: each judge's last vote on each question."""
        tallies, view = self._tallies = self._tallies or _tallies_for(self.view)
        return tallies.of(view, agent)

    def _look_up(self, agents: set[str]) -> None:
        for agent in agents - self._asked:
            self._asked.add(agent)
            if (fixed := trust.fixed(self.view, agent)) is not None:
                self._settings[agent] = fixed


def _tallies_for(view: View) -> tuple[_Tallies, View]:
    """The tallies for a view, and the view at its last link, from which they are computed."""
    [(last,)] = view.query("SELECT max(origin) FROM links WHERE origin <= ?", [view.position])
    if last is None:
        return _Tallies(None), view
    tables = view._tables
    version = view.commit_at(last).digest, tables.progress().swept_at
    known = _cache.get(tables)
    if known is None or known.version != version:
        known = _cache[tables] = _Tallies(version)
    return known, view.at(last)


def _question(answers: list[Observation]) -> _Question:
    """Arrange a question's answers. A repeated answer is a new finding, but not a new opinion."""
    question, said = _Question([], {}), set()
    for each in answers:
        if (value := answer(each)) is None:
            continue
        if (each.agent, value) not in said and _may_judge(each):
            question.opinions.append(_opinion(each, value))
        said.add((each.agent, value))
        own = question.answers.setdefault(each.agent, [])
        own.append((_finding(each), value, len(question.opinions)))
    return question


def _may_judge(record: Observation) -> bool:
    return not (
        record.status in ("retracted", "superseded") or record.erased or record.promoted_from
    )


def _opinion(record: Observation, value: str) -> _Opinion:
    return _Opinion(record.position, record.agent, value, record.source, record.recorded_at)


def _finding(record: Observation | Decision) -> _Finding:
    if isinstance(record, Decision):
        return _Finding(record.agent, frozenset(), None)
    echoes = frozenset(each for each in (record.source, record.agent) if each is not None)
    return _Finding(record.agent, echoes, record.expires_at)


def _votes(finding: _Finding, agreement: str, opinions: list[_Opinion]) -> list[_Vote]:
    """A vote for each independent opinion that was given before the finding expired."""
    agent, echoes, expires_at = finding
    return [
        (position, judge, value == agreement)
        for position, judge, value, source, recorded_at in opinions
        if judge != agent
        and source not in echoes
        and not (expires_at and expires_at <= recorded_at)
    ]


def _last_votes(votes: list[_Vote]) -> Judgement:
    last = {judge: agrees for _, judge, agrees in sorted(votes, key=itemgetter(0))}
    return Judgement(list(last), [judge for judge, agrees in last.items() if agrees])
