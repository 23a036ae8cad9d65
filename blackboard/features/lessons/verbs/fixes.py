"""Finding the fixes for an error, or for a command that has failed before.

Errors and commands can be erased, so the index holds nothing that is derived from them. Each
process keeps its own table of the failures that have a fix, and adds to it as the log grows. The
table only suggests where to look: every answer is checked against the board.
"""

from collections.abc import Callable, Iterable
from threading import Lock
from weakref import WeakKeyDictionary

from blackboard.features.lessons import queries
from blackboard.features.lessons.model.commands import gist_of
from blackboard.features.lessons.model.failures import (
    MAX_ERROR_CHARS,
    Failure,
    FailureTrace,
    signature_of,
    whole_signature_of,
)
from blackboard.features.lessons.model.lessons import Lesson, remedy, stated_fixes
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View

_Gist = frozenset[tuple[str, ...]]


class KnownFixes:
    """One process's table of the failures that have a fix."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._position = 0
        self._fixed: set[str] = set()
        self._stored_as: dict[str, list[str]] = {}
        """For a signature, the others that the first release gave to the same error."""
        self._failed: dict[tuple[str, ...], dict[tuple[_Gist, str], list[int]]] = {}
        """The positions of failures, by their command's gist and their signature.

        The outer key is the gist's longest call, so a look-up reads only commands that share it.
        """

    def traces_of(self, view: View, error: str, command: str | None) -> list[FailureTrace]:
        """The traces of this error, those with a fix first."""
        signature, whole = signature_of(error, command), whole_signature_of(error, command)
        with self._lock:
            self._catch_up(view)
            others = list(self._stored_as.get(signature, ()))
        found = [
            view.occupant(FailureTrace, each) for each in dict.fromkeys([signature, whole, *others])
        ]
        traces = [
            each for each in found if each and (each.signature in (signature, whole) or each.error)
        ]
        return sorted(traces, key=lambda each: remedy(view, each) is None)

    def for_error(self, view: View, error: str, command: str | None) -> list[Lesson]:
        traced = [each.signature for each in self.traces_of(view, error, command)]
        own = [signature_of(error, command), whole_signature_of(error, command)]
        return _active(view, [*traced, *own])

    def for_command(
        self, view: View, command: str, as_stored: Callable[[str], str]
    ) -> list[Lesson]:
        """The fixes for earlier commands that failed, if this command repeats all their calls."""
        with self._lock:
            self._catch_up(view)
            gist = gist_of(command) if self._failed else frozenset()
            if gist and len(command) <= MAX_ERROR_CHARS:  # a longer one was not stored whole
                gist |= gist_of(as_stored(command))
            found = [
                (signature, positions[::-1])
                for call in sorted(gist)
                for (failed, signature), positions in self._failed.get(call, {}).items()
                if failed <= gist
            ]
        signatures = [
            signature
            for signature, positions in found
            if any((each := view.record_at(Failure, at)) and each.command for at in positions)
        ]
        return _active(view, signatures)

    def _catch_up(self, view: View) -> None:
        since = self._position
        if view.position <= since:
            return
        again = queries.failed_since(view, since) if self._fixed else []
        for signature in self._fixed.intersection(again):
            self._note_commands(view, signature, since)
        for signature in queries.fixed_since(view, since):
            if signature not in self._fixed:
                trace = view.occupant(FailureTrace, signature)
                self._note_commands(view, signature, 0)
                # All bare exit codes hash as an empty error does, so that signature is no match.
                today = signature_of(trace.error if trace else "")
                if today not in (signature, signature_of("")):
                    self._stored_as.setdefault(today, []).append(signature)
                self._fixed.add(signature)
        self._position = view.position

    def _note_commands(self, view: View, signature: str, since: int) -> None:
        positions: dict[str, list[int]] = {}
        for command, position in queries.failed_commands(view, signature, since):
            positions.setdefault(command, []).append(position)
        for command, failed_at in positions.items():
            if gist := gist_of(command):
                under = self._failed.setdefault(max(gist, key=lambda call: (len(call), call)), {})
                under.setdefault((gist, signature), []).extend(failed_at)


_KNOWN = WeakKeyDictionary[Replica, KnownFixes]()


def known_to(replica: Replica) -> KnownFixes:
    return _KNOWN.setdefault(replica, KnownFixes())


def _active(view: View, signatures: Iterable[str]) -> list[Lesson]:
    return [f for each in dict.fromkeys(signatures) for f in stated_fixes(view, each) if f.text]
