"""What a reservation's patterns cover, and when two of them overlap.

The wildcards are those of a lesson's paths, but a pattern is matched from the checkout's root. If
patterns matched at any depth, as a lesson's do, any two folders would overlap.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from blackboard.common.errors import Invalid
from blackboard.kernel.model import globs
from blackboard.kernel.model.globs import ANY_DEPTH

MAX_COMPARISON_STEPS = 2_000_000
_HAS_EXTENSION = re.compile(r"[^/]\.[^./]+\Z")
_FILE_NAME = re.compile(
    r"(GNUmake|Make|Docker|Container|Gem|Rake|Proc|Pip|Just|just|Jenkins|Vagrant|Brew|Pod)file"
    r"|makefile|README|LICEN[CS]E|COPYING|NOTICE|CHANGELOG|AUTHORS|CODEOWNERS|VERSION"
    r"|\.(\w+(ignore|rc)|gitattributes|gitmodules|editorconfig)"
)
"""Names with no extension that are files by convention."""


class FilePattern(NamedTuple):
    text: str
    parts: Sequence[str]
    spelled: Sequence[str]
    """Its segments up to the first with a wildcard."""
    files: Sequence[str]
    """A pattern that matches each file it covers: `parts`, with `**` added if it is a folder."""


def is_glob(path: str) -> bool:
    """Brackets alone do not count, since files and folders are often named with them."""
    return "*" in path or "?" in path


def looks_like_a_file(path: str) -> bool:
    return bool(_HAS_EXTENSION.search(path) or _FILE_NAME.fullmatch(path.rpartition("/")[2]))


def floats(path: str) -> bool:
    """Whether it is a glob of one name, such as `*.py`, which applies at any depth."""
    return is_glob(path) and "/" not in path.rstrip("/")


@lru_cache(maxsize=16_384)
def parsed(text: str) -> FilePattern:
    parts = [ANY_DEPTH] * floats(text) + globs.segments(text) or [ANY_DEPTH]
    spelled = [*takewhile(lambda part: not globs.is_wild(part), parts)]
    names_files = not text.endswith("/") and looks_like_a_file(parts[-1])
    return FilePattern(text, parts, spelled, parts if names_files else [*parts, ANY_DEPTH])


def overlap(one: FilePattern, other: FilePattern) -> bool:
    """Whether some file could be covered by both.

    A last name that looks like a file's is taken for a folder only if the other pattern spells
    that folder out. Otherwise `*.py` would overlap `*.md`, in a folder called `a.py`.
    """
    return (
        globs.intersect(one.files, other.files)
        or globs.covers(one.parts, other.spelled)
        or globs.covers(other.parts, one.spelled)
    )


class Wanted:
    """Paths to be compared with many reservations, in a bounded number of steps.

    They are indexed by their leading folders, so paths in different folders are never compared.
    """

    def __init__(self, paths: Sequence[str], *, as_files: bool = False) -> None:
        """With `as_files`, a path that is no glob and does not end in `/` is one file."""
        self._as_files, self._steps = as_files, 0
        self._by_start: dict[tuple[str, ...], list[FilePattern]] = {}
        self._beneath: dict[tuple[str, ...], list[FilePattern]] = {}
        for pattern in map(parsed, paths):
            start = tuple(pattern.spelled)
            self._by_start.setdefault(start, []).append(pattern)
            for length in range(len(start) + 1):
                self._beneath.setdefault(start[:length], []).append(pattern)

    def met_by(self, paths: Sequence[str]) -> list[str]:
        """Those of a reservation's paths that overlap any of these."""
        return [path for path in paths if self._meets(parsed(path))]

    def _meets(self, held: FilePattern) -> bool:
        start = tuple(held.spelled)
        near = [each for end in range(len(start)) for each in self._by_start.get(start[:end], ())]
        return any(self._compare(each, held) for each in (*near, *self._beneath.get(start, ())))

    def _compare(self, own: FilePattern, held: FilePattern) -> bool:
        self._steps += 1 + len(own.text) * len(held.text) // 100
        if self._steps > MAX_COMPARISON_STEPS:
            raise Invalid(
                "These paths would take too long to compare with those that are reserved.",
                "Give fewer at once, or name their folder.",
            )
        if self._as_files and not (is_glob(own.text) or own.text.endswith("/")):
            return globs.covers(held.parts, own.parts)
        return overlap(own, held)
