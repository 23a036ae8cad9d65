"""Answering a step from the recording: with its result and its writes, or with its failure."""

import asyncio
from collections.abc import Iterator
from typing import Any

from blackboard.control.journal import Journal
from blackboard.features.agenda.model.steps import Step
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.calls import GiveBack
from blackboard.kernel.write.verbs import Deferred
from blackboard.kernel.write.writer import Command

from .outside import drafts_of
from .recording import RecordedStep
from .script import Script

_GRACE_SECONDS = 1.0


def answer(step: RecordedStep, journal: Journal, script: Script) -> Any:
    """Stand in for a step's function: stage what it wrote, and return or raise as it did."""
    if error := step.event.details.get("error"):
        raise _error(error, step.event.details["name"])
    if drafts := drafts_of([*step.enclosed, *step.staged], script.ids):
        journal.add(Event, Command("replay", {}, lambda view: Proposal(drafts), blind=True))
    recorded = script.recording.until.record_at(Step, step.event.position)
    return script.ids.translated(recorded.result) if recorded else None


class Unanswered(Deferred[Any]):
    """A step that the handler cancelled. It takes as long as it did, so it can be cancelled again.

    The handler's own timers go by the machine's clock, so this time cannot be skipped.
    """

    def __init__(self, journal: Journal, seconds: float, otherwise: Deferred[Any]) -> None:
        self._journal, self._seconds, self._otherwise = journal, seconds, otherwise

    def result(self, give_back: GiveBack[Any] | None = None) -> Any:
        return self._otherwise.result()

    async def aio(self, give_back: GiveBack[Any] | None = None) -> Any:
        scope = self._journal.begin(None, None)
        try:
            await asyncio.sleep(self._seconds + _GRACE_SECONDS)
        finally:
            self._journal.end(scope)
        return await self._otherwise.aio()


def _error(name: str, step: str) -> Exception:
    """Rebuild a step's error from the name of its class, which is all that was recorded.

    The error inherits from every loaded class of that name, so that the handler's `except` matches.
    """
    found = [each for each in dict.fromkeys(_subclasses(Exception)) if each.__name__ == name]
    found = [each for each in found if each.__module__ != __name__]
    bases = [a for a in found if not any(b is not a and issubclass(b, a) for b in found)]
    plain = {"__module__": __name__, "__str__": Exception.__str__, "__init__": Exception.__init__}
    message = f"The step {step!r} failed like this when it was recorded."
    for tried in (bases, bases[:1]):
        try:
            error: Exception = type(name, (*tried,) or (Exception,), plain)(message)
            return error
        except TypeError:  # the classes cannot be combined, or made like that
            continue
    return Exception(f"{name}: {message}")


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in type.__subclasses__(kind):
        yield from _subclasses(each)
