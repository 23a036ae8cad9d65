"""Listing beliefs and conflicts. Nothing here writes, so a suggested conflict changes nothing."""

from collections.abc import Iterator
from itertools import combinations

from blackboard.features.memory.model.beliefs import Belief, Dispute, answer, gist, seem_opposed
from blackboard.features.memory.queries import beliefs, links
from blackboard.features.memory.queries.trust import TrustReader
from blackboard.features.observations.model import Observation
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.values import Count, Name, Pattern
from blackboard.kernel.write.pages import Listing, listing
from blackboard.kernel.write.verbs import Verbs, verb

MAX_COMPARED = 500
"""How many of the latest observations are compared to suggest conflicts."""


class BeliefVerbs(Verbs):
    @verb
    def beliefs(
        self, about: Name, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Listing[Belief]:
        """List the rival answers to a question, best first, each with its evidence.

        Args:
            about: The question, as observations name it.

        Example:
            blackboard beliefs api-latency.cause
        """
        return listing(
            self._session, lambda v: beliefs.rivals(TrustReader(v), about), limit, cursor
        )

    @verb
    def conflicts(
        self,
        topic: Pattern = ">",
        *,
        suggest: bool = False,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Listing[Dispute]:
        """List what is in dispute: questions with rival answers, and then stated contradictions.

        Args:
            topic: A pattern that some record in the dispute must match.
            suggest: Add recent observations that read alike but for a number or a negation.

        Example:
            blackboard conflicts 'incident.>' --suggest
        """

        def gather(view: View) -> list[Dispute]:
            found = [*_of_values(view, topic), *_stated(view, topic)]
            return [*found, *_suggested(view, topic)] if suggest else found

        return listing(self._session, gather, limit, cursor)


def _of_values(view: View, topic: str) -> Iterator[Dispute]:
    trusts = TrustReader(view)
    for about in links.targets(view, "about", least=2):
        rivals = beliefs.rivals(trusts, about)
        if len(rivals) > 1 and any(matches(topic, e.topic) for r in rivals for e in r.evidence):
            yield Dispute(kind="values", about=about, rivals=rivals)


def _stated(view: View, topic: str) -> Iterator[Dispute]:
    trusts = TrustReader(view)
    for id in links.targets(view, "contradicts"):
        statement = links.statement(view, id)
        if not statement or not links.stands(view, statement):
            continue
        critics = [
            each
            for each in links.standing(view, "contradicts", [id])
            if not (isinstance(statement, Observation) and _answer_differently(statement, each))
        ]
        if critics and any(matches(topic, each.topic) for each in (statement, *critics)):
            sides = [beliefs.side(view, [statement]), beliefs.side(view, critics)]
            about = statement.about if isinstance(statement, Observation) else None
            yield Dispute(kind="contradiction", about=about, rivals=beliefs.weigh(trusts, sides))


def _answer_differently(one: Observation, other: Observation) -> bool:
    """Whether they give different answers to one question, and so are listed already."""
    return one.about == other.about and len({answer(one), answer(other)} - {None}) == 2


def _suggested(view: View, topic: str) -> Iterator[Dispute]:
    records = beliefs.latest_observations(view, topic, MAX_COMPARED)
    read = [(each, gist(each.text)) for each in records if links.stands(view, each)]
    paired: set[str] = set()
    trusts = TrustReader(view)
    for (earlier, one), (later, other) in combinations(read, 2):
        if later.id in paired or not seem_opposed(one, other):
            continue
        paired.add(later.id)
        if earlier.id not in later.contradicts and not _answer_differently(earlier, later):
            sides = [beliefs.side(view, [each]) for each in (earlier, later)]
            yield Dispute(kind="suggested", about=None, rivals=beliefs.weigh(trusts, sides))
