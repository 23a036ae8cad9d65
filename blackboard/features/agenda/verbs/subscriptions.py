"""Subscribing agents that an outside orchestrator runs."""

from dataclasses import replace
from functools import partial
from typing import Literal

from blackboard.features.agenda.model import subscriptions
from blackboard.features.agenda.model.subscriptions import Subscription, subscribed
from blackboard.kernel.model.values import Confidence, Duration, Name, Names, Patterns
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, verb
from blackboard.kernel.write.writer import Author, Command

from .options import Concurrency, Limit, Number, Several, terms_of


class SubscriptionVerbs(Verbs):
    @verb(writes=True)
    def subscribe(
        self,
        name: Name,
        *,
        team: Name = "default",
        on: Patterns | None = None,
        types: Patterns = (),
        tags: Names = (),
        by: Names = (),
        min_confidence: Confidence | None = None,
        join: Patterns = (),
        join_by: Name = "about",
        join_timeout: Duration | None = None,
        every: Duration | None = None,
        cron: Name | None = None,
        tz: Name | None = None,
        on_quiet: bool = False,
        keep_obsolete: bool = False,
        debounce: Duration = 0,
        cooldown: Duration = 0,
        priority: Number = 0,
        batch: Several | None = None,
        max_depth: Limit = 25,
        max_events: Limit = 1000,
        max_attempts: Limit = 3,
        max_failures: Limit | None = 3,
        max_rate: Limit | None = None,
        per: Duration = 60,
        start: Literal["beginning", "now"] = "beginning",
        policy: Literal["rated", "first-in", "round-robin"] = "rated",
        concurrency: Several | None = None,
        agent_concurrency: Concurrency | None = None,
        partition_by: Name | None = None,
        hold_when_parked: bool = False,
        idempotency_key: Name | None = None,
    ) -> Subscription:
        """Put an agent that you run yourself on the agenda, or replace its options.

        Args:
            name: The agent.
            team: Its team. Give all its agents the same `policy` and `concurrency`.
            on: Topic patterns; by default all, unless it has `join`, a timer or `on_quiet`.
            types: Only these event types.
            tags: Only events that have all these tags.
            by: Only events written by one of these.
            min_confidence: Only events that state at least this confidence.
            join: Wake once each of these patterns has an event about one subject.
            join_by: That subject: about, thread, chain, topic, or data.KEY.
            join_timeout: Run a join with the parts that it has, this long after its first.
            every: Also wake this often.
            cron: Also wake at these times: minute, hour, day, month and weekday.
            tz: The IANA time zone of `cron`; by default UTC.
            on_quiet: Also wake when the team has run out of things to do.
            keep_obsolete: Get events even if they are superseded, erased or expired by then.
            debounce: Wait until its events pause for this long.
            cooldown: A rest after each run.
            priority: The higher, the sooner it runs.
            batch: The most events at once.
            max_depth: Events that are this many reactions from their root are parked.
            max_events: A loop is stopped once this many events have come from its root.
            max_attempts: An event that has failed this often is parked.
            max_failures: Pause it once this many different events in a row have failed.
            max_rate: Pause it after this many runs within one `per`.
            per: The time over which `max_rate` counts.
            start: Where a new subscription begins.
            policy: How it is rated.
            concurrency: The most that its team may run at once.
            agent_concurrency: The most turns of this agent at once. By default 1, or with
                `partition_by`, the team's `concurrency`.
            partition_by: Keep order only among events that share this: about, thread, chain,
                topic, or data.KEY.
            hold_when_parked: A parked event holds up the later ones of its partition.

        Example:
            blackboard agenda subscribe profiler --on 'incident.>' --priority 2
        """
        given = {k: list(v) if v == () else v for k, v in locals().items() if k != "self"}
        given["agent_concurrency"] = agent_concurrency or (partition_by and concurrency)
        terms = terms_of(given)
        rule = partial(subscriptions.declare, terms=terms, from_now=start == "now")
        request = {
            **terms.model_dump(),
            # None is left out of the fingerprint, which then matches that of an older release.
            "hold_when_parked": hold_when_parked or None,
            "start": start,
        }
        self._as(name).write(Command("agenda.subscribe", request, rule, idempotency_key))
        return subscribed(self._session.view(), name)

    @verb(writes=True)
    def unsubscribe(self, name: Name, *, idempotency_key: Name | None = None) -> Subscription:
        """Stop waking an agent. It keeps its place in the log, in case it subscribes again.

        Args:
            name: The agent.

        Example:
            blackboard agenda unsubscribe profiler
        """
        rule = subscriptions.withdraw
        self._session.write(command("agenda.unsubscribe", rule, idempotency_key, name=name))
        return subscribed(self._session.view(), name)

    def _as(self, agent: str, cause: str | None = None) -> Session:
        return replace(self._session, author=Author(agent, self._session.author.run, cause))
