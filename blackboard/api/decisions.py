"""Making decisions, and reading those in force."""

from blackboard.index import selections
from blackboard.model import decisions
from blackboard.model.decisions import Decision
from blackboard.model.values import Count, Name, Pattern, Prose, Ref, Refs, Text, Texts, Topic

from .pages import Page, page
from .session import command
from .verbs import Verbs, verb


class DecisionVerbs(Verbs):
    @verb
    def decide(
        self,
        topic: Topic,
        choice: Text,
        *,
        reason: Prose = "",
        rejected: Texts = (),
        because: Refs = (),
        supersedes: Ref | None = None,
        idempotency_key: Name | None = None,
    ) -> Decision:
        """Settle a topic. One that is settled can be reopened only by superseding its decision.

        Args:
            topic: The question, as a dotted name such as incident.fix.
            choice: What you chose.
            reason: Why.
            rejected: Options that you turned down.
            because: Records that the decision rests on.
            supersedes: The decision in force that this one replaces.

        Example:
            blackboard decide incident.fix "Add an index" --reason "Scans" --rejected "Restart"
        """
        deciding = command(
            "decide",
            decisions.decide,
            idempotency_key,
            topic=topic,
            choice=choice,
            reason=reason,
            rejected=list(rejected),
            because=because or [],
            supersedes=supersedes,
        )
        return self._session.record(Decision, deciding)

    @verb
    def decisions(
        self, topic: Pattern = ">", *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Decision]:
        """List the decisions in force, oldest first.

        Args:
            topic: A pattern: `*` is one segment, and `>` is all the rest.

        Example:
            blackboard decisions 'incident.>'
        """
        return page(
            self._session,
            lambda view: selections.records(view, Decision, topic=topic, filed=True),
            limit,
            cursor,
        )
