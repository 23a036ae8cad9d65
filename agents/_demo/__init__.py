"""The demo's parts: a made-up outage, the agents that look into it, and the story's telling."""
