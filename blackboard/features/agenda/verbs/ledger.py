"""How a worker writes in its agents' names, and counts what they have done."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from threading import Lock
from typing import Any

from blackboard.common.errors import Denied
from blackboard.features.agenda.model import quotas, subscriptions
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.rules import Payload, Proposal
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.writer import Author

_LEAST_SLACK_SECONDS = 0.02
logger = logging.getLogger("blackboard.team")


class Ledger:
    """Writes in agents' names for one run of a worker, and keeps that run's counts and cost."""

    def __init__(self, session: Session, run: str | None, worker: str | None, lease: float) -> None:
        self.session, self.run, self.worker, self.lease = session, run, worker, lease
        self.counts: Counter[str] = Counter()
        self.cost = 0.0
        self.delays: dict[str, float] = defaultdict(lambda: 2 * _LEAST_SLACK_SECONDS)
        """By quota: roughly the longest recent delay between a permit and the start of its step."""
        self._counting = Lock()

    def write(
        self,
        agent: str,
        rule: Callable[..., Proposal],
        cause: str | None = None,
        /,
        *,
        idempotency_key: str | None = None,
        **request: Any,
    ) -> Accepted | None:
        """Commit what `rule(view, **request)` proposes. Gives None if it proposes nothing."""
        writing = command(rule.__name__, rule, idempotency_key, **request)
        if idempotency_key:  # a repeat's request may hold new ids, so only the key is compared
            writing = writing._replace(request={})
        return self.session.writer.write(Author(agent, self.run, cause), writing)

    def key_for_start(self) -> str | None:
        """The idempotency key of a commit that starts calls. Only a thin worker's needs one."""
        return None

    def key_for_grant(self) -> str | None:
        """The idempotency key of a commit that grants permits. Only a thin worker's needs one."""
        return None

    def renew(self, agent: str) -> None:
        """Extend the lease that this worker's calls of a partitioned agent share."""
        rule = subscriptions.renew_worker
        self.write(agent, rule, name=agent, worker=self.worker, lease=self.lease)

    def slack(self, view: View, name: str) -> float:
        """The seconds to allow between a permit and its step's start. Only a `rate` needs any."""
        quota = quotas.defined(view, name)
        if not (self.worker and quota.rate and quota.per) or self.session.writer.clock:
            return 0
        return round(
            max(min(quota.per / 100, 5), _LEAST_SLACK_SECONDS, 1.25 * self.delays[name]), 3
        )

    def step(self, seen: Subscription, payload: Payload) -> None:
        """Write an event about a subscription, unless that has changed since it was `seen`."""
        self.write(seen.name, subscriptions.step, seen=seen, payload=payload)

    def announce(
        self, seen: Subscription, rule: Callable[..., Proposal], **request: Any
    ) -> Accepted | None:
        """Write a breaker's event. It has no cause, so it is never too deep to wake agents."""
        try:
            return self.write(seen.name, rule, seen=seen, quietly=False, **request)
        except Denied:
            logger.warning("%s opened a breaker, but may not write its topic.", seen.name)
            return self.write(seen.name, rule, seen=seen, quietly=True, **request)

    def count(self, **counts: int) -> None:
        with self._counting:
            self.counts.update(counts)

    def spend(self, amount: float) -> None:
        with self._counting:
            self.cost = total([self.cost, amount])
