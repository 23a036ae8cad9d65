"""Joins that were begun before their agent had a `join_timeout`."""

from collections.abc import Sequence
from datetime import timedelta

from blackboard.features.agenda.model import joins, partitions, subscriptions
from blackboard.features.agenda.model.joins import Join, JoinAdvanced, JoinDeadline
from blackboard.kernel.index.lifetimes import valid
from blackboard.kernel.index.tables import IN_OWN_SLOT
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Draft, Proposal

from .triggers import fetched

OPEN_JOINS = "FROM versions INDEXED BY versions_by_end WHERE " + valid(
    f"kind = 'join' AND {IN_OWN_SLOT}", "?1", "versions_by_end"
)
"""Every agent's unfinished joins, at the position ?1."""
_UNDATED = """SELECT origin FROM versions v INDEXED BY versions_by_slot
    WHERE kind = ?1 AND slot > ?2 AND slot < ?2 || 'g' AND valid_from <= ?3 AND valid_to > ?3
    AND json_extract(CAST(changes AS TEXT), '$.timed_out') IS NULL AND NOT EXISTS (
        SELECT 1 FROM versions INDEXED BY versions_by_origin WHERE origin = v.origin AND kind = ?4)
    ORDER BY origin"""


def undated(view: View, agent: str) -> list[int]:
    """The positions of an agent's open joins that have never had a deadline."""
    args = (Join._KIND, joins.slot(agent, ""), view.position, JoinDeadline._KIND)
    return [origin for (origin,) in view.query(_UNDATED, args)]


def set_deadlines(view: View, *, agent: str, positions: Sequence[int]) -> Proposal:
    """Begin these joins again, with the same parts and a deadline that counts from the first."""
    seen, drafts = subscriptions.subscribed(view, agent), []
    for join in filter(None, (view.record_at(Join, position) for position in positions)):
        parts = fetched(view, [*join.parts.values()])
        if join.complete or not (seen.join_timeout and parts):
            continue
        kept = [part for part in parts if not part.erased]
        if kept and joins.subject_of(seen, kept[0]) != join.subject:
            continue  # it was begun under another `join_by` or `partition_by`
        key = partitions.key_of(seen, (kept or parts)[0]) if seen._is_partitioned() else None
        note = JoinAdvanced(
            subscription=agent,
            subject=join.subject,
            parts=join.parts,
            event=parts[0].id,
            through=0,
            partition_key=key,
            ends_at=parts[0].recorded_at + timedelta(seconds=seen.join_timeout),
        )
        drafts.append(Draft(note))
    return Proposal(drafts, advances=[subscriptions.stream(agent)])
