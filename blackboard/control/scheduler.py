"""The scheduler that a team's worker drives. `board.agenda` drives the same one."""

from blackboard.api.scheduling import Lull, Scheduler, Turn, logger

__all__ = ["Lull", "Scheduler", "Turn", "logger"]
