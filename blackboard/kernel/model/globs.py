"""Patterns of files, as lists of segments.

In a segment, `*`, `?` and `[a-z]` mean what they do in a shell; a segment also matches its own
text, so `[id]` matches a folder of that name. `**` stands for any number of segments. Every check
here takes at most the product of its two arguments' lengths.
"""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

ANY_DEPTH = "**"
_WILD = re.compile(r"[*?\[\]]")
_TOKEN = re.compile(r"\[(?:!.|[^!])[^\]]*\]|.", re.DOTALL)
"""A class such as `[a-z]`, or one character."""


def segments(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def is_wild(text: str) -> bool:
    return _WILD.search(text) is not None


def covers(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether the pattern matches the path, or a folder that the path is in."""
    return bool(path) and _matches([*pattern, ANY_DEPTH], path, ANY_DEPTH, _name_matches)


def intersect(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether some whole path matches both patterns."""
    return _intersect(one, other, ANY_DEPTH, _names_intersect)


def _name_matches(pattern: str, name: str) -> bool:
    return pattern == name or (is_wild(pattern) and fnmatchcase(name, pattern))


def _names_intersect(one: str, other: str) -> bool:
    if _name_matches(one, other) or _name_matches(other, one):
        return True
    both_wild = is_wild(one) and is_wild(other)
    return both_wild and _intersect(_tokens(one), _tokens(other), "*", _share_a_character)


@lru_cache(maxsize=4096)
def _tokens(name: str) -> list[str]:
    return _TOKEN.findall(name)


@lru_cache(maxsize=4096)
def _share_a_character(one: str, other: str) -> bool:
    """If two classes share any character, they share one at or beside an end of a range."""
    near = {ord(char) + step for char in one + other for step in (-1, 0, 1)}
    chars = (chr(code) for code in near if code <= 0x10FFFF)
    return any(fnmatchcase(char, one) and fnmatchcase(char, other) for char in chars)


Fits = Callable[[str, str], bool]


def _intersect(one: Sequence[str], other: Sequence[str], star: str, fits: Fits) -> bool:
    if star not in other:
        return _matches(one, other, star, fits)
    if star not in one:
        return _matches(other, one, star, fits)
    # Each pattern's star can match all of the other's middle, so only their ends must agree.
    heads = zip(one[: one.index(star)], other[: other.index(star)], strict=False)
    one, other = one[::-1], other[::-1]
    tails = zip(one[: one.index(star)], other[: other.index(star)], strict=False)
    return all(fits(*pair) for pair in (*heads, *tails))


def _matches(pattern: Sequence[str], items: Sequence[str], star: str, fits: Fits) -> bool:
    """Greedy wildcard matching: after a mismatch, it backtracks only to the latest star."""
    at = seen = 0
    retry: tuple[int, int] | None = None
    while seen < len(items):
        if at < len(pattern) and pattern[at] == star:
            at += 1
            retry = at, seen + 1
        elif at < len(pattern) and fits(pattern[at], items[seen]):
            at, seen = at + 1, seen + 1
        elif retry:
            at, seen = retry
            retry = at, seen + 1
        else:
            return False
    return all(each == star for each in pattern[at:])
