"""Durable shared memory and coordination for AI agents."""

__version__ = "0.1.0"
