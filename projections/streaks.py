from pydantic import BaseModel, Field

from blackboard import Event
from blackboard.projections import Rows, fold


class Streak(BaseModel):
    """How often an agent's activations have failed in a row."""

    agent: str = Field(description="The agent")
    failures: int = Field(default=0, description="How many have failed since one last finished")
    worst: int = Field(default=0, description="The most that have ever failed in a row")


@fold(Streak, key="agent", types=["activation.finished", "activation.failed"])
def streaks(rows: Rows[Streak], event: Event) -> None:
    streak = rows.get(event.agent) or Streak(agent=event.agent)
    streak.failures = streak.failures + 1 if event.type == "activation.failed" else 0
    streak.worst = max(streak.worst, streak.failures)
    rows.put(streak)
