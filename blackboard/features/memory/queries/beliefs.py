"""Beliefs and disputes, read from the links between records.

Invariant: when evidence on a question is weighed, trust is computed without that question.
Otherwise the last agent to answer would win, and agents could raise each other's trust in a circle.
"""

from collections.abc import Callable, Sequence
from functools import cache

from blackboard.features.decisions.model import Decision
from blackboard.features.memory.model.beliefs import Belief, Side, answer, question_of, weighed
from blackboard.features.observations.model import Observation
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from .links import standing, stands, statement
from .questions import answers
from .trust import RECENT, TrustReader


def disputes(view: View, record: Record) -> list[str]:
    """The ids of standing records that contradict this one, or that it contradicts."""
    found = _contradictions(view, record)
    if isinstance(record, Observation) and record.about and (own := answer(record)):
        rivals = standing(view, "about", [record.about], RECENT)
        found += [each for each in rivals if answer(each) not in (own, None)]
    return list(dict.fromkeys(each.id for each in found))


def dispute_test(view: View) -> Callable[[Observation], bool]:
    """A function that says whether a record has `disputes`. It reads each question only once."""

    @cache
    def two_answers(about: str) -> list[str]:
        return list({*filter(None, map(answer, standing(view, "about", [about], RECENT)))})[:2]

    def is_disputed(record: Observation) -> bool:
        if (
            record.about
            and (own := answer(record))
            and two_answers(record.about) not in ([], [own])
        ):
            return True
        return bool(_contradictions(view, record))

    return is_disputed


def _contradictions(view: View, record: Record) -> list[Record]:
    found: list[Record] = [*standing(view, "contradicts", [record.id], RECENT)]
    if isinstance(record, Observation):
        named = (statement(view, id) for id in record.contradicts)
        found += [each for each in named if each and stands(view, each)]
    return found


def rivals(trusts: TrustReader, about: str) -> list[Belief]:
    """The standing answers to a question, best first."""
    view = trusts.view
    return weigh(trusts, [side(view, records) for records in answers(view, about, latest=-1)])


def belief_in(view: View, record: Observation | Decision) -> Belief:
    """The belief that a standing record states, weighed against any rivals."""
    if isinstance(record, Observation) and record.about and (said := answer(record)):
        for each in rivals(TrustReader(view), record.about):
            if any(e.id == each.id and answer(e) == said for e in each.evidence):
                return each
    return weigh(TrustReader(view), [side(view, [record])])[0]


def side(view: View, stating: Sequence[Observation | Decision]) -> Side:
    """The side that these records take together."""
    first, ids = stating[0], [each.id for each in stating]
    evidence = {each.id: each for each in stating if isinstance(each, Observation)}
    if isinstance(first, Decision):
        grounds = (view.record(Observation, id) for id in first.because)
        evidence = {each.id: each for each in grounds if each and stands(view, each)}
    for each in standing(view, "supports", ids):
        # A record with its own answer counts only for that answer.
        if each.about != question_of(first) or answer(each) is None:
            evidence[each.id] = each
    ordered = sorted(evidence.values(), key=lambda each: each.position)
    return Side(first, ordered, standing(view, "contradicts", ids))


def weigh(trusts: TrustReader, sides: Sequence[Side]) -> list[Belief]:
    at_issue = {
        question_of(r) for each in sides for r in (each.statement, *each.evidence, *each.against)
    }
    return weighed(sides, cache(lambda agent: trusts.trust(agent, at_issue)))


def latest_observations(view: View, topic: str, most: int) -> list[Observation]:
    """The newest observations whose topics match a pattern, oldest first."""
    latest = view.query(
        "SELECT origin FROM versions WHERE kind = 'observation' AND valid_from = origin"
        " AND valid_from <= ? AND matches(?, (SELECT topic FROM events WHERE position = origin))"
        f" ORDER BY valid_from DESC LIMIT {most}",
        (view.position, topic),
    )
    return view.records_at(Observation, [row[0] for row in reversed(latest)])
