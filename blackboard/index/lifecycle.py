"""What the index knows of memories' lives."""

from blackboard.model.lifecycle import as_seen as as_seen
