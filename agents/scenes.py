"""The demo's scenes. Each sets something off, tells what the board then shows, and reports it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blackboard import Board, Decision, Event, Observation, Unavailable

from . import evidence
from .crew import Crew, role_of
from .narrator import Narrator

_PATIENCE_SECONDS = 60
_CHECK_SECONDS = 0.5
_TOLD = ("observation.recorded", "decision.made", "breaker.opened")
_KNOWLEDGE = """select source, value ->> '$' as suspect, confidence, status
from observations_at($position) where about = $question order by position"""


@dataclass(frozen=True)
class Stage:
    board: Board
    case: str
    files: Path
    crew: Crew
    narrator: Narrator

    def follow(self, start: Observation) -> Iterator[Event]:
        """What this case's agents write after `start`, as it happens."""
        after, deadline = start.position, time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for event in self.board.watch(after=after, types=_TOLD, timeout=_CHECK_SECONDS):
                after = event.position
                if event.agent.endswith(self.case):
                    yield event
                if time.monotonic() > deadline:
                    break
            self.crew.check()
        raise Unavailable(
            f"The demo's agents did not finish within {_PATIENCE_SECONDS} s.",
            f"See how far they got with `blackboard events '{self.case}.>'`.",
        )

    def decisions(self) -> list[Decision]:
        records = (self.board.get(event.id) for event in self.board.events(f"{self.case}.fix"))
        return [record for record in records if isinstance(record, Decision)]


def investigation(stage: Stage) -> dict[str, Any]:
    board, narrator = stage.board, stage.narrator
    narrator.scene(
        "Findings wake colleagues",
        "No agent calls another. Writing to a topic wakes whoever follows it.",
    )
    alert = board.observe(
        f"{stage.case}.alert", evidence.alarm(stage.files), data={"files": str(stage.files)}
    )
    narrator.line("pager", alert.text)
    for event in stage.follow(alert):
        record = board.get(event.id)
        woken = f"woken by {role_of(board.get(event.cause or alert.id).agent)}"
        if isinstance(record, Observation):
            note = f"{woken}; suspects {record.value}, {record.confidence:.0%} sure"
            narrator.line(role_of(event.agent), record.text, note)
        elif isinstance(record, Decision):
            verb = "Supersedes that decision" if record.supersedes else "Decides"
            said = f"{verb}: {record.choice}."
            narrator.line(role_of(event.agent), said, f"{woken}; {record.reason}", strong=True)
            if record.supersedes:
                break
    decisions = stage.decisions()
    grounds = board.get(decisions[-1].because[0])
    assert isinstance(grounds, Observation)
    return {
        "concluded": grounds.value,
        "decisions": [decision.model_dump(mode="json") for decision in decisions],
    }


def runaway_loop(stage: Stage) -> dict[str, Any]:
    narrator = stage.narrator
    narrator.scene(
        "A loop trips a breaker",
        "These two would go on for ever, but the board counts each chain of causes.",
    )
    request = stage.board.observe(f"{stage.case}.notice.request", "Tell the customers, please.")
    narrator.line("pager", request.text)
    for event in stage.follow(request):
        if event.type == "breaker.opened":
            break
        narrator.line(role_of(event.agent), event.text)
    said = event.text.replace(f"@{stage.case}", "")
    narrator.line("breaker", said, "the last request is parked, not lost", strong=True)
    return {"breaker": event.model_dump(mode="json")}


def hindsight(stage: Stage) -> dict[str, Any]:
    narrator = stage.narrator
    narrator.scene(
        "SQL shows what the team knew, and when",
        "Nothing is overwritten, so any moment can be asked about again.",
    )
    narrator.say(_KNOWLEDGE, "cyan")
    first, *_, last = stage.decisions()
    knew = {}
    for moment, decision in {"before": first, "after": last}.items():
        values = {"position": decision.position, "question": f"{stage.case}.cause"}
        result = stage.board.sql(_KNOWLEDGE, values)
        names, rows = [column[0] for column in result.description], result.fetchall()
        narrator.say(f'\nAt position {decision.position}, on deciding "{decision.choice}":')
        narrator.table(names, rows)
        knew[moment] = [dict(zip(names, row, strict=True)) for row in rows]
    return knew


SCENES = [investigation, runaway_loop, hindsight]
