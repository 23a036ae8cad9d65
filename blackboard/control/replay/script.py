"""How far a replay has come through the recording, and what that says of a call."""

from collections.abc import Sequence
from typing import Literal

from blackboard.features.agenda.model.alarms import hears_quiet
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.kernel.model.records import Event

from .ids import IdMap
from .recording import Recording, Run

StepMode = Literal["recorded", "missing", "live"]


class Script:
    def __init__(self, recording: Recording, ids: IdMap, mode: StepMode) -> None:
        self.recording, self.ids, self.mode = recording, ids, mode
        self.position = recording.since.position
        """The recorded position that has been reached."""
        self.missing: dict[tuple[str, str], list[str]] = {}
        """The names of the steps that had no record, by root and agent."""

    def runs_of(self, agent: str, events: Sequence[Event]) -> list[Run]:
        """The agent's recorded activations for the first of these events that has any."""
        found = (self.recording.runs.get((agent, self.ids.recorded(e.id))) for e in events)
        return next(filter(None, found), [])

    def is_to_come(self, runs: Sequence[Run]) -> bool:
        """Whether any of them is under way at this point, or has yet to start."""
        return any(run.end > self.position for run in runs)

    def is_pending(self, agent: str, events: Sequence[Event]) -> bool:
        """Whether the agent had yet to handle any of these events when the period ended."""
        return any((agent, self.ids.recorded(e.id)) in self.recording.pending for e in events)

    def keeps_timer(self, terms: SubscriptionTerms) -> bool:
        """Whether the agent gets the recorded ticks, and not ticks of its own."""
        return self.recording.has_same(terms, "every", "cron", "tz")

    def keeps_quiet(self) -> bool:
        """Whether quiet spells come from the record, which has them only if an agent listened."""
        return any(map(hears_quiet, self.recording.terms.values()))
