"""Triage bug reports: three analysers share one model's quota, and a join sums them up.

python examples/triage.py ./board    # a whole run, on a few sample reports

Or define the quota `model`, publish reports to `report.new`, and start
`blackboard run examples/triage.py:team` in as many processes as you like. Kill them at any time: a
model call whose result was recorded is not made again, though one that was under way is.
"""

import asyncio
import sys

from pydantic import BaseModel

from blackboard import Board, Team, Wake

ANSWERS = {
    "severity": lambda text: "high" if "crash" in text.lower() else "low",
    "component": lambda text: "mail" if "mail" in text.lower() else "browser",
    "regression": lambda text: "yes" if "update" in text.lower() else "no",
}
SAMPLES = ["Crash on opening mail", "Tabs flicker since the update", "A typo in the menu"]


class Report(BaseModel):
    id: int
    text: str


class Analysis(BaseModel):
    id: int
    aspect: str
    answer: str


team = Team("triage")


async def ask_model(wake: Wake, aspect: str, report: Report) -> str:
    """Stands for a real model: it takes a second, and costs a cent."""
    await asyncio.sleep(1)
    wake.spend(0.01)
    return ANSWERS[aspect](report.text)


async def analyse(wake: Wake, report: Report) -> None:
    aspect = wake.agent
    answer = await wake.step.aio("ask", lambda: ask_model(wake, aspect, report), quota="model")
    wake.publish(f"analysis.{aspect}", Analysis(id=report.id, aspect=aspect, answer=answer))


for aspect in ANSWERS:
    team.agent(on="report.new", name=aspect, partition_by="data.id", concurrency=100)(analyse)


@team.agent(join=[f"analysis.{aspect}" for aspect in ANSWERS], join_by="data.id", concurrency=50)
async def summary(wake: Wake, analyses: list[Analysis]) -> None:
    answers = {each.aspect: each.answer for each in analyses}
    wake.publish("report.triaged", {"id": wake.partition, **answers})


if __name__ == "__main__":
    with Board.open(sys.argv[1], create=True) as board:
        board.quotas.define("model", rate=50, per="1s", concurrency=20)
        for id, text in enumerate(SAMPLES):
            board.publish("report.new", Report(id=id, text=text), idempotency_key=f"report-{id}")
        outcome = team.run(board, until_idle=True)
        for event in board.events("report.triaged"):
            print(event.data)
        print(f"This run spent {outcome.cost:.2f}.")
