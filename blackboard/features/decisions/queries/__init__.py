"""Finding decisions."""

from blackboard.features.decisions.model import Decision
from blackboard.kernel.index.recent import VALID, found
from blackboard.kernel.index.view import View

CAME_INTO_FORCE = """+v.slot IS NOT NULL AND NOT EXISTS (SELECT 1 FROM versions p
    WHERE p.kind = 'decision' AND p.valid_from = v.replaces AND p.origin = v.origin
    AND +p.slot IS NOT NULL)"""
"""Whether the version `v` is the one in which a decision was made or approved."""


def newest_in_force(view: View, most: int) -> list[Decision]:
    """Decisions in force, newest first by when they came into force. Flags do not count."""
    sql = f"""SELECT origin FROM versions v WHERE kind = ?1 AND valid_from <= ?2
        AND {CAME_INTO_FORCE} AND (valid_to > ?2 OR EXISTS (
            SELECT 1 FROM versions INDEXED BY versions_by_origin
            WHERE origin = v.origin AND {VALID} AND +slot IS NOT NULL))"""
    return found(view, Decision, f"{sql} ORDER BY valid_from DESC LIMIT {most}")


def in_force_since(view: View, position: int, most: int) -> list[Decision]:
    """The decisions in force that were made or changed after a position, newest first."""
    sql = f"SELECT origin FROM versions WHERE {VALID} AND +slot IS NOT NULL AND valid_from > ?3"
    return found(view, Decision, f"{sql} ORDER BY valid_from DESC LIMIT {most}", position)
