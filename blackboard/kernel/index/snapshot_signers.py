"""Finding which keys may sign snapshots, without replaying the whole log.

Every change of access is in one lane, or came in with a copy. Only those few commits are folded, by
the ordinary fold, so a key that was revoked is not trusted here either. On a log that a trim has
cut, they are folded onto its base.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from blackboard.kernel.model import access
from blackboard.kernel.model.access import ACCESS_STREAM, OWNER, BoardForked, Key
from blackboard.kernel.model.rules import State
from blackboard.log import frames
from blackboard.log.contract import FREE_LANE, Entry, Log
from blackboard.log.frames import ORIGIN_LANE, Commit, Copied

from .replay import Replay, replaying

COMPACTOR = "compactor"
_ABOUT_ACCESS = re.compile(rb'"type":"(board\.|access\.(?!joined))')


def may_publish(state: State, public_key: str) -> bool:
    if (key := state.occupant(Key, public_key)) is None:
        return False
    who = access.standing(state, key.name, public_key)
    return who.member and not {OWNER, COMPACTOR}.isdisjoint(who.roles)


def trusted(log: Log, public_keys: set[str], within: Path | None = None) -> set[str]:
    """`within` is a folder with room for a trimmed board's base."""
    with replaying(None, within) as replay:
        if log.start().sequence:
            from .trimming import base_rows

            replay.progress = base_rows.load(log, replay.tables)
            after = replay.progress.sequence
        else:
            _feed_origin(replay, log)
            after = 0
        for entry in log.read_lane(frames.lane_of(ACCESS_STREAM)):
            for commit in _commits([entry.data] if entry.sequence > after else []):
                if commit.copy is None and commit.envelope.trims > replay.progress.trims:
                    return set()  # it follows an unfinished trim, and cannot be judged from here
                if commit.copy is None and commit.envelope.events[0].type != BoardForked.TYPE:
                    _feed(replay, commit, copied=replay.progress.phase == "copying")
        return {key for key in public_keys if may_publish(replay.view, key)}


def _feed_origin(replay: Replay, log: Log) -> None:
    for entry in log.read_lane(ORIGIN_LANE):
        lines = frames.lines(entry.data)
        for commit in _commits([line for line in lines if _ABOUT_ACCESS.search(line)]):
            _feed(replay, commit, copied=commit.copy is not None)
        if lines[-1].startswith(b'["seal"') and replay.progress.phase == "copying":
            return


def _commits(lines: list[bytes]) -> Iterator[Commit]:
    for line in lines:
        try:
            frame = frames.parse(line)
        except frames.Malformed:
            continue
        if isinstance(frame, Commit):
            yield frame


def _feed(replay: Replay, commit: Commit, *, copied: bool) -> None:
    """Fold one commit.

    A copied one gets a new digest, because the commits before it are left out.
    """
    progress = replay.progress
    copy = Copied(0, frames.next_digest(progress.digest, 0, commit.hash)) if copied else None
    replay.feed([Entry(progress.sequence + 1, 0, FREE_LANE, commit._replace(copy=copy).encode())])
