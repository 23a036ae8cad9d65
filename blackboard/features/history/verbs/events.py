"""Reading any record, listing past events, and watching for new ones."""

from blackboard.kernel.index import changes, selections
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.values import Count, Duration, Name, Pattern, Patterns, Position, Ref
from blackboard.kernel.write.moments import view_holding
from blackboard.kernel.write.pages import Page, history
from blackboard.kernel.write.verbs import Verbs, given_topic, plain, python_only, verb

from .watch import Watch


class EventVerbs(Verbs):
    @verb(topics=lambda arguments: [])
    def get(self, id: Ref) -> Record:
        """Read any record, by its id or a unique prefix of it.

        Example:
            blackboard get 3fa9c1
        """
        return view_holding(self._session, plain(id)).get(plain(id))

    @verb(topics=lambda arguments: [])
    def head(self) -> int:
        """Return the position of the board's last event.

        Example:
            blackboard head
        """
        return self._session.view().position

    @verb(topics=given_topic)
    def events(
        self,
        topic: Pattern = ">",
        *,
        after: Position = 0,
        types: Patterns = (),
        by: Name | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Event]:
        """List events, oldest first.

        On a trimmed board it reads cold storage, unless `after` is `status().trimmed_through` or
        later.

        Args:
            topic: A pattern: `*` is one segment, and `>` is all the rest.
            after: Only those after this position.
            types: Only these types, or patterns of them. Bookkeeping shows only if asked for here.
            by: Only those that this agent wrote.

        Example:
            blackboard events 'incident.>' --after 120
        """
        return history(
            self._session,
            lambda view: selections.events(view, [topic], after=after, types=types, agent=by),
            after,
            limit,
            cursor,
        )

    @python_only
    @verb
    def watch(
        self,
        topic: Pattern = ">",
        *,
        after: Position | None = None,
        types: Patterns = (),
        by: Name | None = None,
        timeout: Duration | None = None,
    ) -> Watch:
        """Follow events as they arrive.

        Args:
            topic: A pattern: `*` is one segment, and `>` is all the rest.
            after: Start after this position; by default, from the moment of the call.
            types: Only these types, or patterns of them. Bookkeeping shows only if asked for here.
            by: Only those that this agent wrote.
            timeout: End after this long with no event; by default, never.

        Example:
            blackboard watch 'incident.>' --timeout 30s
        """
        return Watch(
            self._session,
            lambda view, start: selections.events(
                view, [topic], after=start, types=types, agent=by
            ),
            changes.events(topic, types, by),
            self._session.view().position if after is None else after,
            plain(timeout),
        )
