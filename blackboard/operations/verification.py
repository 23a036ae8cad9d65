"""Checking a board or an export from nothing: every signature, guard, digest and content."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, BinaryIO

from pydantic import Field, StringConstraints

from blackboard.common.checkout import expand_home
from blackboard.common.errors import Corrupt
from blackboard.kernel.index import scans, snapshot_signers, snapshots
from blackboard.kernel.index.replay import (
    Replay,
    as_a_new_host,
    first_difference,
    first_other_commit,
    first_other_row,
    replaying,
)
from blackboard.kernel.index.replica import LOSS_HINT, Replica, batches
from blackboard.kernel.index.tables import Damaged
from blackboard.kernel.index.trimming import whole
from blackboard.kernel.index.view import View
from blackboard.kernel.model.access import AccessSettings, Key
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.write.verbs import Verbs, verb
from blackboard.kernel.write.wiring import Location
from blackboard.kernel.write.writer import until_ahead
from blackboard.log import frames
from blackboard.log.contract import FREE_LANE, Cut, Entry

from .copies import export_file

_MOST_PROBLEMS = 20
Digest = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^\s*[0-9a-fA-F]{64}\s*$")
]


class Verification(Frozen):
    """What a check found."""

    ok: bool = Field(description="Whether there are no problems")
    position: int = Field(description="The last position that was checked")
    digest: str = Field(description="The running digest there")
    problems: list[str] = Field(description="What is wrong, each with its position")
    set_aside: int = Field(
        default=0,
        description="Commits that were never accepted; no problem. Unlike `status`, it also counts "
        "those before the last trim",
    )
    sealed_by: str | None = Field(
        default=None, description="For an export, the agent that signed it, if the board knows it"
    )


class VerificationVerbs(Verbs):
    @verb
    def verify(self, *, digest: Digest | None = None) -> Verification:
        """Replay the log from nothing, and check it and all that this host derived from it.

        Args:
            digest: A digest from earlier, kept elsewhere, that the history must pass through.

        Example:
            blackboard verify
        """
        replica, problems = self._session.replica, []
        try:
            replica.current()
        except Corrupt as error:
            problems.append(error.message)
        progress = replica.progress
        with replaying(replica.log.blobs, replica.folder) as replay:
            try:
                end = min(progress.sequence, replica.log.head().sequence)
                if not progress.trims:
                    problems += _snapshot_faults(replica, replay, end)
                elif snapshots.useful(replica.log):  # snapshots lack what trims have dropped
                    with suppress(Cut), as_a_new_host(replica, 0) as thinned:
                        problems += _snapshot_faults(replica, thinned, end)
                replay.feed(whole.log_of(replica.log).read(replay.progress.sequence, end))
                problems += _base_faults(replica, replay)
            except Corrupt as error:
                problems.append(f"After position {replay.progress.position}: {error.message}")
            seen = replica.view(progress)
            if position := first_other_commit(seen, replay.view, progress.floor):
                problems.append(f"At position {position} the log is not what this host has seen.")
            problems += _faults(replay.view, digest)
            if not problems and (position := first_other_row(seen, replay.view, progress.floor)):
                problems.append(
                    f"At position {position} this host's index does not match the log; run "
                    "`blackboard rebuild`."
                )
            if problems and not self._is_still(progress.swept_at):
                return self.verify(digest=digest)
            if progress.phase != "live":
                problems.append(f"This is a copy that stops, unsealed, at {progress.position}.")
            return _verdict(replay, problems)

    @verb(local=True)
    def rebuild(self) -> int:
        """Make this host's derived data again from the log, and give the last position.

        The old index stays in use until the new one is whole and agrees with it.
        """
        replica = self._session.replica
        until_ahead(lambda: _replace_index(replica, self._session.view()), _SweptAway)
        for folder in replica.folder.iterdir():  # `rmtree` leaves plain files, such as the index
            if not folder.name.startswith("replay-"):  # another process may be using those
                shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(whole.folder_of(replica.folder), ignore_errors=True)
        return replica.progress.position

    def _is_still(self, swept_at: int) -> bool:
        """Whether no erasure or trim has been made since the check began."""
        return self._session.replica.tables.progress().swept_at == swept_at


class _SweptAway(Exception):
    """Another process, as it finished an erasure, has deleted the index that was being made."""


def _replace_index(replica: Replica, seen: View) -> None:
    try:
        with as_a_new_host(replica, replica.log.head().sequence) as replay:
            position = first_other_commit(seen, replay.view, replay.progress.floor)
            if position and position <= seen.position:
                raise Corrupt(
                    f"At position {position} the log is not what this host has seen.", LOSS_HINT
                )
            replay.tables.close()
            replica.adopt(replay.tables.path)
    except (Cut, Damaged, FileNotFoundError) as error:
        raise _SweptAway from error


def verify_export(file: Location, *, digest: str | None = None) -> Verification:
    """Check an export with no board or server, and against a digest kept elsewhere if given."""
    digest = VerificationVerbs.verify.checked({"digest": digest})["digest"]
    with export_file.open_export(expand_home(file)) as source:
        return verify_lines(source, digest)


def verify_lines(source: BinaryIO, digest: str | None = None) -> Verification:
    """Check an export by replaying it, with each line as an entry of a log."""
    last, untabbed = b"", 0

    def entries() -> Iterator[Entry]:
        nonlocal last, untabbed
        for number, line in enumerate(export_file.read_lines(source), 1):
            # An export holds only copied commits and then a seal, though a live log takes more.
            stray = last.startswith(b'["seal"') or not line.startswith((b'["copy"', b'["seal"'))
            if not (untabbed or stray or b"\t" in line):
                untabbed = number
            yield Entry(number, 0, FREE_LANE, b"" if stray else line)
            last = line

    with replaying(None) as replay:
        for batch in batches(entries()):
            replay.feed(batch)
            if aside := replay.view.query("SELECT * FROM set_aside LIMIT 1"):
                line, _, position, _, _, reason = aside[0]
                if line == untabbed:
                    reason = "its tabs are gone, as when jq or an editor has written it again"
                problem = f"Line {line}, at position {position + 1}, cannot be accepted: {reason}."
                return _verdict(replay, [problem])
        view, sealer = replay.view, None
        problems = _faults(view, digest)
        if replay.progress.phase != "live":
            return _verdict(replay, [f"It is cut short after position {view.position}: no seal."])
        seal = frames.parse(last)
        assert isinstance(seal, frames.Seal)
        key, settings = view.occupant(Key, seal.closing.key), view.occupant(AccessSettings, "")
        if key and key.status != "revoked":
            sealer = key.name
        elif settings and settings.closed:
            problems.append(f"Its seal, at position {view.position}, is by no key of this board.")
        return _verdict(replay, problems).model_copy(update={"sealed_by": sealer})


def _snapshot_faults(replica: Replica, replay: Replay, end: int) -> Iterator[str]:
    """Replay as far as each snapshot that a new host would believe, and compare the two."""
    log, view = replica.log, replica.view(replica.progress)
    for manifest in reversed(snapshots.useful(log)):
        claimed = manifest.progress
        if claimed.sequence > end or not snapshot_signers.may_publish(view, manifest.key):
            continue
        replay.feed(log.read(replay.progress.sequence, claimed.sequence))
        try:
            if claimed.erased_at < replica.progress.erased_at:
                raise Corrupt("It is from before an erasure.")
            with snapshots.fetched(replica, manifest) as tables:
                if position := first_difference(tables, replay):
                    raise Corrupt(f"It does not match the log at position {position}.")
        except Corrupt as fault:
            if manifest in snapshots.manifests(log):  # and so not merely pruned meanwhile
                yield (
                    f"The snapshot at position {claimed.position} is unsound. {fault.message} "
                    f"Delete the objects named {manifest.name}-*."
                )


def _base_faults(replica: Replica, replay: Replay) -> Iterator[str]:
    """Compare what a new host would start from with the whole history."""
    if not replica.log.start().sequence:
        return
    with suppress(Cut), as_a_new_host(replica, replay.progress.sequence) as new:
        if new.progress.sequence == replay.progress.sequence and (
            position := first_other_row(new.view, replay.view, new.progress.floor)
        ):
            yield f"At position {position} the board's base does not match its history."


def _faults(view: View, digest: str | None) -> list[str]:
    problems = [
        f"At position {position} the content is missing or altered, and was never erased."
        for position in scans.trouble(view, _MOST_PROBLEMS)[1]
    ]
    if digest and not view.query("SELECT 1 FROM commits WHERE digest = ?", [bytes.fromhex(digest)]):
        problems.append(
            f"No position up to {view.position} has the digest {digest}: the history has been cut "
            "short or changed."
        )
    return problems


def _verdict(replay: Replay, problems: list[str]) -> Verification:
    return Verification(
        ok=not problems,
        position=replay.progress.position,
        digest=replay.progress.digest.hex(),
        problems=problems,
        set_aside=replay.view.query("SELECT count(*) FROM set_aside")[0][0],
    )
