"""Turning the paths that a caller gives into stored ones, which start at the checkout's root.

This runs on the caller's host, even for a thin client, since a server cannot see the checkout.
"""

import os
import re
import unicodedata
from collections.abc import Iterable

from blackboard.common.checkout import working_folder
from blackboard.common.checkout_paths import relative_to_checkout
from blackboard.common.errors import Invalid
from blackboard.features.reservations.model import patterns
from blackboard.kernel.model import globs
from blackboard.kernel.model.quoting import quoted

MAX_PATH_CHARS = 500
MAX_SEGMENTS = 64
MAX_WILDCARDS = 16


def in_checkout(given: Iterable[str]) -> list[str]:
    """The stored forms of paths to look up. Those outside the checkout are left out."""
    return [path for each in given if (path := _from_root(_marked(each)))]


def reservable(given: str) -> str:
    """The stored form of a path to reserve. Raises `Invalid` if it cannot be reserved."""
    path = _from_root(_marked(given) if patterns.looks_like_a_file(given) else given)
    if path is None:
        raise Invalid(
            f"{quoted(given)} is outside the checkout.",
            "Give a path inside it, such as src/api.py.",
        )
    if len(path) <= MAX_PATH_CHARS and re.search(r"\{[^{}/]*,[^{}/]*\}", path):
        raise Invalid(
            f"The braces in {quoted(path)} would not be expanded.", "Give each path by itself."
        )
    wildcards = sum(map(path.count, "*?["))
    for count, most, what in (
        (len(path), MAX_PATH_CHARS, "characters"),
        (len(globs.segments(path)), MAX_SEGMENTS, "segments"),
        (wildcards, MAX_WILDCARDS, "wildcards"),
    ):
        if count > most:
            raise Invalid(
                f"The path {quoted(path, 60)} has {count:,} {what}, and the limit is {most}.",
                "Reserve a folder that it is in.",
            )
    return path


def _from_root(given: str) -> str | None:
    """A path or pattern as it is stored, or None if it is outside the checkout.

    The root is stored as `**`, and a folder keeps its last `/`.
    """
    given = given.replace("\\", "/")
    spelled = f"**/{given}" if patterns.floats(given) else given
    path = relative_to_checkout(spelled, folder := working_folder())
    if path is None and folder is None:
        raise Invalid(
            f"The board cannot tell which checkout {quoted(given)} is in.",
            "Give paths from the checkout's root, such as src/api.py.",
        )
    if path is None:
        return None
    if path == ".":
        return globs.ANY_DEPTH
    if patterns.floats(given) and path == spelled.rstrip("/"):
        path = given.rstrip("/")
    elif patterns.floats(path):
        path = f"./{path}"
    return unicodedata.normalize("NFC", path) + "/" * given.endswith("/")


def _marked(given: str) -> str:
    """The path, with a last `/` if it is a folder on this host."""
    folder = working_folder()
    return f"{given}/" if folder and os.path.isdir(folder / given) else given  # noqa: PTH112
