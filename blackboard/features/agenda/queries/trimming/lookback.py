"""Warning when a wait looks back into trimmed history for events that were not kept for it."""

import logging

from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.waits import WaitStarted
from blackboard.features.agenda.queries.sql import FACT, OF_TYPE
from blackboard.features.agenda.queries.triggers import positions_of
from blackboard.kernel.index.view import View

_WAITED = f"""SELECT 1 FROM (SELECT last, facts FROM {OF_TYPE} AND readable AND position < ?2) e
    CROSS JOIN commits c ON c.last = e.last
    WHERE c.author = ?3 AND {FACT("e", "on")} = ?4 LIMIT 1"""
_logger = logging.getLogger("blackboard.trimming")
_warned: dict[str, bytes] = {}
"""For each agent, the digest at the last trim that it was warned of."""


def warn_if_unkept(view: View, call: Activation, wait: str, on: str, after: int) -> None:
    """Warn at most once for each agent and trim. `awaited.py` says which events are kept."""
    trimmed_at = min(view.trimmed_at(), view.position)
    if _warned.get(call.subscription) == (trim := view.commit_at(trimmed_at).digest):
        return
    woken_at = min(positions_of(view, call.triggers), default=0)
    if after >= woken_at and view.query(_WAITED, (WaitStarted.TYPE, trimmed_at, call.agent, on)):
        return
    _warned[call.subscription] = trim
    _logger.warning(
        "The wait %r of %s looks for %s after position %d, but history is trimmed through %d, so "
        "it may miss its event. Have trims leave more recent history than calls look back over.",
        *(wait, call.subscription, on, after, view.floor()),
    )
