"""Finding messages, and the agents, runs and groups that they are for."""
