"""Beliefs, disputes and trust, read from the links of one view.

Invariant: a question's own evidence never feeds the trust by which that evidence is weighed.
Otherwise the last to speak would win, and agents could raise one another in a circle.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from weakref import WeakKeyDictionary

from blackboard.model import trust
from blackboard.model.beliefs import Belief, Side, answer, matter, weighed
from blackboard.model.decisions import Decision
from blackboard.model.observations import Observation
from blackboard.model.records import Record
from blackboard.model.trust import Judgement

from .links import claim, naming, standing, stands
from .tables import Tables
from .view import View

RECENT = 100
"""How many of an agent's findings make its trust, and how many answers are compared with one."""
_judged: WeakKeyDictionary[Tables, tuple[object, dict[str, list[Judgement]]]] = WeakKeyDictionary()


def trust_of(view: View, agent: str, besides: Collection[str] = ()) -> float:
    """From 0 to 1, and 0.5 if nothing is known. `besides` are matters to leave out of account."""
    if (fixed := trust.fixed(view, agent)) is not None:
        return fixed
    return trust.learned(view, (j for j in judgements(view, agent) if j.matter not in besides))


def disputes(view: View, record: Record) -> list[str]:
    """The ids of standing records that contradict this one, or that it contradicts."""
    found: list[Record] = [*standing(view, "contradicts", [record.id], RECENT)]
    if isinstance(record, Observation):
        named = (claim(view, id) for id in record.contradicts)
        found += [each for each in named if each and stands(view, each)]
        if record.about and (own := answer(record)):
            rivals = standing(view, "about", [record.about], RECENT)
            found += [each for each in rivals if answer(each) not in (own, None)]
    return list(dict.fromkeys(each.id for each in found))


def rivals(view: View, about: str) -> list[Belief]:
    """The standing answers to a question, best first."""
    stating: dict[str, list[Observation]] = defaultdict(list)
    for each in standing(view, "about", [about]):
        if said := answer(each):
            stating[said].append(each)
    return weigh(view, [side(view, records) for records in stating.values()])


def belief_in(view: View, record: Observation | Decision) -> Belief:
    """What the board makes of a standing record."""
    if isinstance(record, Observation) and record.about and (said := answer(record)):
        for each in rivals(view, record.about):
            if any(e.id == each.id and answer(e) == said for e in each.evidence):
                return each
    return weigh(view, [side(view, [record])])[0]


def side(view: View, stating: Sequence[Observation | Decision]) -> Side:
    """The side that these records take together."""
    first, ids = stating[0], [each.id for each in stating]
    evidence = {each.id: each for each in stating if isinstance(each, Observation)}
    if isinstance(first, Decision):
        grounds = (view.record(Observation, id) for id in first.because)
        evidence = {each.id: each for each in grounds if each and stands(view, each)}
    for each in standing(view, "supports", ids):
        if each.about != matter(first) or answer(each) is None:  # an answer speaks for itself
            evidence[each.id] = each
    ordered = sorted(evidence.values(), key=lambda each: each.position)
    return Side(first, ordered, standing(view, "contradicts", ids))


def weigh(view: View, sides: Sequence[Side]) -> list[Belief]:
    at_issue = {matter(r) for each in sides for r in (each.claim, *each.evidence, *each.against)}
    return weighed(sides, cache(lambda agent: trust_of(view, agent, at_issue)))


def judgements(view: View, agent: str) -> list[Judgement]:
    """What others later said of an agent's findings. Kept until a link is made or content goes."""
    [(last,)] = view.query("SELECT max(origin) FROM links WHERE origin <= ?", [view.position])
    if last is None:
        return []
    tables = view._tables
    version = view.commit_at(last).digest, tables.progress().erased_at
    known = _judged.get(tables)
    if known is None or known[0] != version:
        known = _judged[tables] = version, {}
    if agent not in known[1]:
        known[1][agent] = _judgements(view.at(last), agent)
    return known[1][agent]


def _judgements(view: View, agent: str) -> list[Judgement]:
    """Each judge's last word on each matter."""
    tested = view.query(
        "SELECT relation, target FROM links INDEXED BY links_by_author"
        f" WHERE author = ? AND origin <= ? ORDER BY origin DESC LIMIT {RECENT}",
        (agent, view.position),
    )
    words: list[tuple[Observation | Decision, Observation, bool]] = []
    for relation, target in dict.fromkeys(tested):
        if relation == "about":
            words += _answered(naming(view, Observation, relation, [target], RECENT), agent)
        elif finding := claim(view, target):
            later = naming(view, Observation, relation, [target], RECENT)
            words += [(finding, each, relation == "supports") for each in later]
    last = {
        (matter(finding), word.agent): agrees
        for finding, word, agrees in sorted(words, key=lambda each: each[1].position)
        if _may_judge(word, finding)
    }
    return [Judgement(*key, agrees) for key, agrees in last.items()]


def _answered(
    answers: list[Observation], agent: str
) -> Iterator[tuple[Observation, Observation, bool]]:
    """Others' answers, each beside the agent's last before it. A repeat is no judgement."""
    own, said = None, set()
    for each in answers:
        if (value := answer(each)) is None:
            continue
        if each.agent == agent:
            own = each
        elif own and (each.agent, value) not in said:
            yield own, each, value == answer(own)
        said.add((each.agent, value))


def _may_judge(word: Observation, finding: Observation | Decision) -> bool:
    if word.agent == finding.agent or word.status in ("retracted", "superseded") or word.erased:
        return False
    if word.promoted_from:
        return False
    if isinstance(finding, Decision):
        return True
    echo = word.source is not None and word.source in (finding.source, finding.agent)
    outdated = finding.expires_at is not None and finding.expires_at <= word.recorded_at
    return not (echo or outdated)
