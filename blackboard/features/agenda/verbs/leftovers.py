"""Finishing what others left: the calls of a cancelled chain, and joins without a deadline."""

from collections import defaultdict
from collections.abc import Container

from blackboard.features.agenda.model import cancellations
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.queries import chain_calls, joins
from blackboard.kernel.index.view import View

from .ledger import Ledger

_DATED_AT_ONCE = 200


class Leftovers:
    def __init__(self, ledger: Ledger) -> None:
        self._write = ledger.write
        self._looked: int | None = None
        self._unwanted: dict[str, list[str]] = defaultdict(list)
        """By agent: calls and parked events that are yet to be dropped."""
        self._undated: dict[str, list[int]] = {}
        """By agent with a `join_timeout`: the joins that have yet to be given a deadline."""

    def drop_cancelled(self, view: View, agents: Container[str]) -> bool:
        """Drop some of these agents' calls and parked events whose chains have been cancelled.

        Says whether there were any. The canceller drops them too, but may die before it has.
        """
        if self._looked is None:
            roots = chain_calls.cancelled_in_parts(view)
        else:
            roots = chain_calls.cancelled_since(view, self._looked)
        for each in (each for root in roots for each in chain_calls.to_drop(view, root)):
            if each.subscription in agents:
                self._unwanted[each.subscription].append(each.id)
        self._looked = view.position
        if not self._unwanted:
            return False
        agent, ids = next(iter(self._unwanted.items()))
        self._write(agent, cancellations.drop, ids=ids[-cancellations.DROPPED_AT_ONCE :])
        del ids[-cancellations.DROPPED_AT_ONCE :]
        if not ids:
            del self._unwanted[agent]
        return True

    def date_joins(self, view: View, seen: Subscription) -> bool:
        """Give deadlines to some of the agent's joins that lack one, and say if any did."""
        if not seen.join_timeout:
            self._undated.pop(seen.name, None)
            return False
        if seen.name not in self._undated:
            self._undated[seen.name] = joins.undated(view, seen.name)
        while left := self._undated[seen.name]:
            some = left[:_DATED_AT_ONCE]
            written = self._write(seen.name, joins.set_deadlines, agent=seen.name, positions=some)
            del left[:_DATED_AT_ONCE]
            if written:
                return True
        return False
