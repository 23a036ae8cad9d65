"""Where LangGraph's store keeps its items."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from blackboard.common.errors import Denied
from blackboard.features.graphs.model import GraphItem, GraphItemDeleted, ItemEvent, renewal
from blackboard.features.graphs.queries import item_positions, slots
from blackboard.features.graphs.queries.items import StoredItems
from blackboard.features.graphs.queries.vector_file import VectorFile
from blackboard.kernel.index.view import Accepted
from blackboard.kernel.model.rules import Draft, Proposal
from blackboard.kernel.write.calls import in_thread
from blackboard.kernel.write.session import Session, command
from blackboard.log.sizes import Oversized

if TYPE_CHECKING:
    from blackboard.board import Board

T = TypeVar("T")
_SWEPT_AT_ONCE = 500


class ItemStorage:
    def __init__(self, session: Session, vectors: VectorFile | None = None) -> None:
        self._session, self._replica = session, session.writer.replica
        self._vectors = vectors or (None if session.remote else VectorFile(self._replica))

    @classmethod
    def of(cls, board: "Board") -> "ItemStorage":
        return cls(board._session)

    @property
    def vectors(self) -> VectorFile:
        assert self._vectors, "a thin client's vectors are on its server"
        return self._vectors

    def is_closed(self) -> bool:
        return self._replica.closed

    def read(self) -> StoredItems:
        return StoredItems(self._session.view())

    def folded(self) -> StoredItems:
        """The items as this process last saw them, without another look at the log."""
        return StoredItems(self._replica.view(self._replica.progress))

    def renew(self, items: Sequence[GraphItem], read_at: datetime) -> None:
        """Extend the lives of items that were read. An agent that may not write extends none."""
        due = {item.id: event for item in items if (event := renewal(item, read_at))}
        for topic in {event.home() for event in due.values()}:
            with suppress(Denied):
                self.write([[event] for event in due.values() if event.home() == topic])

    def sweep(self) -> int:
        """Delete the expired items, and give how many this call deleted."""
        view, swept = self._session.view(), 0
        expired = item_positions.expired(view)
        for start in range(0, len(expired), _SWEPT_AT_ONCE):
            events = [
                [GraphItemDeleted(namespace=item.namespace, name=item.name, if_expired=True)]
                for item in slots.read(view, GraphItem, expired[start : start + _SWEPT_AT_ONCE])
            ]
            for commit in self.write(events):
                swept += len(item_positions.removed(self._session.after(commit), commit.first - 1))
        return swept

    def write(self, groups: Sequence[Sequence[ItemEvent]]) -> list[Accepted]:
        """Write the events in one commit. If that is too large, halve it, but split no group."""
        proposal = Proposal([Draft(event, event.home()) for group in groups for event in group])
        try:
            commit = self._session.write(
                command("graph.store", lambda _: proposal, None, blind=True)
            )
        except Oversized:
            if not (half := len(groups) // 2):
                raise
            return [*self.write(groups[:half]), *self.write(groups[half:])]
        return [commit] if commit else []

    async def run_async(self, work: Callable[..., T], *args: Any) -> T:
        """Await blocking work on the board's own threads."""
        return await in_thread(self._session, work, *args)
