"""The demo: agents in separate processes investigate an outage that a seed makes up."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from blackboard import Board

from ._demo.crew import Crew, agent_name
from ._demo.incident import generate
from ._demo.narrator import Narrator
from ._demo.responders import ROLES
from ._demo.scenes import SCENES, Stage


def run(location: str, *, seed: int = 1, narrate: bool = True) -> dict[str, Any]:
    """Play every scene on the board at `location`, made if need be, and report what happened.

    Each run has topics and agents' names of its own, so it disturbs nothing else on the board.
    """
    case, narrator = f"demo-{secrets.token_hex(3)}", Narrator(aloud=narrate)
    with (
        Board.open(location, agent=agent_name("pager", case), run=case, create=True) as board,
        TemporaryDirectory(prefix="blackboard-incident-") as files,
        Crew(location, case) as crew,
    ):
        for role in ROLES:
            crew.start(role)
        incident = generate(seed, Path(files))
        narrator.headline("A blackboard is a durable memory that agents share. Watch one at work.")
        narrator.say(
            f"A shop's checkout is failing. {len(ROLES)} agents, each in its own process, get an "
            f"hour of {incident.metrics} metrics and {incident.requests:,} log lines. "
            "None is told the cause.",
            indent=0,
        )
        narrator.say(f"Board: {board.location}", "dim", indent=0)
        report: dict[str, Any] = {
            "board": board.location,
            "topics": f"{case}.>",
            "seed": seed,
            "planted": incident.cause,
            "processes": {role: process.pid for role, process in crew.processes.items()},
        }
        stage = Stage(board, case, Path(files), crew, narrator)
        for scene in SCENES:
            report |= scene(stage)
    found = report["concluded"]
    narrator.headline(
        f"Seed {seed} planted the fault in: {incident.cause}. The team found: {found}.",
        "bold green" if found == incident.cause else "bold red",
    )
    narrator.say(f"For another incident: blackboard demo --seed {seed + 1}", indent=0)
    return report
