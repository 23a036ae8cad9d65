"""What both logs refuse, and the words that both use, so that they cannot drift apart."""

import re

from blackboard.common.errors import Corrupt, Invalid, NotFound, Unavailable
from blackboard.log.contract import FREE_LANE, Append, Cut

_LANE = re.compile(r"[a-z0-9]{1,128}")
BLOB_NAME = re.compile(r"[a-z0-9-]{1,200}")


def objection(append: Append, max_bytes: int) -> Invalid | None:
    """Why a log cannot take this append. None if it can."""
    data, lane, expected = append
    if len(data) > max_bytes:
        return Invalid(
            f"An entry of {len(data):,} bytes is over this log's limit of {max_bytes:,}.",
            "Write less at a time.",
        )
    if lane == FREE_LANE:
        return None
    if not _LANE.fullmatch(lane):
        return Invalid(f"{lane!r} cannot name a lane.", "Use 1 to 128 of a-z and 0-9.")
    if expected is None or expected < 0:
        return Invalid(f"Lane {lane} needs the sequence of its last entry.", "Give 0 if it is new.")
    return None


def check_blob_name(name: str) -> str:
    if not BLOB_NAME.fullmatch(name):
        raise Invalid(f"{name!r} cannot name a blob.", "Use 1 to 200 of a-z, 0-9 and '-'.")
    return name


def absent(location: str) -> NotFound:
    return NotFound(
        f"There is no board at {location}.", "Check the location, or run `blackboard init`."
    )


def gap(location: str, sequence: int) -> Corrupt:
    return Corrupt(
        f"Entry {sequence} is missing from the log at {location}.",
        "Restore the log from a backup or an export.",
    )


def cut_away(location: str, sequence: int) -> Cut:
    return Cut(
        f"Entry {sequence} has been trimmed from the log at {location}.",
        "Try again. What was trimmed is in the board's cold storage.",
    )


def uncuttable(location: str, through: int) -> Invalid:
    return Invalid(
        f"The log at {location} cannot be cut at entry {through}.",
        "Cut where it was rolled, after a later entry has been written, and give it a front.",
    )


def replaced(location: str) -> Corrupt:
    return Corrupt(
        f"The log at {location} was deleted or replaced while it was open.",
        "Restore it if that was a mistake; otherwise open the board again.",
    )


def closed(location: str) -> Unavailable:
    return Unavailable(f"The board at {location} is closed.", "Open it again.")


class ColdAway(Unavailable):
    """Cold storage cannot be reached. That takes a person to mend, so no call waits for it."""


def reworded(error: Unavailable, message: str, hint: str) -> Unavailable:
    """The error with new words. A `ColdAway` stays one, so that no caller waits for it."""
    return (ColdAway if isinstance(error, ColdAway) else Unavailable)(message, hint)


def unreachable(address: str, why: str, remedy: str = "") -> Unavailable:
    return ColdAway(
        f"This needs the board's cold storage at {address}, which cannot be reached: {why}",
        remedy or "Make it available on this host, and try again.",
    )
