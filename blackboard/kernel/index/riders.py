"""SQL tests, over `events e`, for events that are written only for the first release's sake.

Such a "rider" carries a branch and commit, or blocks a deferred task, in a form that the first
release can read.
"""

PART_OF_A_FINISH = """e.type = 'task.renewed' AND e.position < e.last
    AND (SELECT type FROM events WHERE position = e.position + 1)
    IN ('task.done', 'task.submitted')"""
"""Tests for the renewal that says where a task was finished. It is shown as part of the finish."""
_PLACE_OF_A_RUN = """e.type = 'run.renewed' AND EXISTS (SELECT 1 FROM events near
    WHERE near.position IN (e.position - 1, e.position + 1) AND near.last = e.last
    AND near.type IN ('run.started', 'run.resumed', 'run.ended'))"""
_SELF_LINK = """e.type IN ('task.linked', 'task.unlinked') AND e.readable
    AND json_extract(CAST(e.facts AS TEXT), '$.on')
    IS json_extract(CAST(e.facts AS TEXT), '$.task')"""
RIDER = f"({PART_OF_A_FINISH} OR {_PLACE_OF_A_RUN} OR {_SELF_LINK})"
"""Tests for any rider. Riders wake no agent."""
