"""The team that the worker runs. Add your own agents beside the curator."""

from blackboard_agents import curator

from blackboard import Team

team = Team("ops")
curator.enrol(team)
