"""When a file's rules apply, by its front matter and by the folder that it lies in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import yaml

from blackboard.common.errors import Invalid
from blackboard.features.mirror.model.document import flat
from blackboard.features.mirror.verbs.front_matter import mapping
from blackboard.interfaces.files.problems import at_line, shown
from blackboard.kernel.model.values import MAX_NAME_CHARS

MAX_PATTERNS = 200
_KEY = re.compile(r"""["']?([A-Za-z_][\w-]*)["']?\s*:(.*)""", re.S)
_KNOWN = ("paths", "applyto", "description", "alwaysapply")
_BRACES = re.compile(r"\{([^{}]*)\}")
_PATTERN = re.compile(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,\n])+")
_EVERYTHING = {"*", "**", "**/*"}


class FrontMatter(NamedTuple):
    end: int = 0
    """The number of its last line."""
    patterns: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    description: str = ""
    on_request: bool = False
    """Whether Cursor gives the rule only to an agent that asks for it."""


def front_matter(lines: list[str]) -> FrontMatter:
    """Read all the blocks of front matter. Cursor puts its own above any that a file has."""
    values: dict[str, tuple[int, list[str]]] = {}
    lines, end = [line.replace("\xa0", " ").rstrip() for line in lines], 0
    while (start := _opening(lines, end)) is not None:
        stop = next((n for n in range(start, len(lines)) if lines[n] in ("---", "...")), None)
        keys = [n for n in range(start, stop or len(lines)) if _KEY.match(lines[n])]
        found = [(a + 1, *_pair(lines[a:b])) for a, b in pairwise([*keys, stop or len(lines)])]
        if not any(key in _KNOWN for _, key, _ in found) and (end or not lines[start][0].islower()):
            break  # a horizontal line above text such as "Note: ..."
        if stop is None:
            raise at_line(start, "the front matter has no end.", "Close it with a line of `---`.")
        for line, key, value in found:
            if any(value):
                values.setdefault(key, (line, value))
        end = stop + 1
    line, always = values.get("alwaysapply", (0, [""]))
    if always[0].lower() not in ("", "true", "yes", "false", "no"):
        raise at_line(line, f"alwaysApply is {shown(always[0])}.", "Write true or false.")
    line, written = values.get("paths") or values.get("applyto", (0, []))
    patterns = [] if always[0].lower() in ("true", "yes") else _patterns(line, written)
    wanted = tuple(each for each in patterns if each[0] != "!")
    return FrontMatter(
        end,
        wanted if _EVERYTHING.isdisjoint(wanted) else (),
        tuple(each[1:] for each in patterns if each[0] == "!"),
        flat(" ".join(values.get("description", (0, []))[1])),
        always[0].lower() in ("false", "no") and not patterns,
    )


def within(folder: str, patterns: tuple[str, ...]) -> list[str]:
    """Patterns as seen from the root, for a file whose rules are for one folder."""
    if not folder:
        return list(patterns)
    return [
        each if each.startswith(f"{folder}/") else f"{folder}/{'**/' * ('/' not in each)}{each}"
        for each in patterns
    ] or [folder]


def _opening(lines: list[str], after: int) -> int | None:
    """If a block of front matter starts at `after`, or after blanks, the index of its first key."""
    filled = (n for n in range(after, len(lines)) if lines[n] and lines[n][0] != "#")
    first = next((n for n in range(after, len(lines)) if lines[n]), None)
    if first is None or lines[first] != "---":
        return None
    below = next((n for n in filled if n > first), None)
    return below if below is not None and _KEY.match(lines[below]) else None


def _pair(lines: list[str]) -> tuple[str, list[str]]:
    """One key and its values. Cursor writes `globs: *.ts,*.tsx`, which is not YAML."""
    text = "\n".join(lines)
    with suppress(yaml.YAMLError, Invalid):
        [(key, value)] = list(mapping(text)[0].items())[:1]
        values = value if isinstance(value, list) else [value]
        if all(isinstance(each, str) for each in values):
            return key, values
    key, _, rest = text.partition(":")
    key = key.strip("\"' ").lower()
    rows = [re.sub(r"^- |(?:^| )#.*", "", row.strip()).strip() for row in rest.split("\n")]
    if key in ("globs", "paths", "applyto"):
        return "paths", [re.sub(r"^\[(.*)\]$", r"\1", "\n".join(rows).strip(), flags=re.S)]
    return key, [rest.strip()]


def _patterns(line: int, written: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for match in _PATTERN.finditer("\n".join(written)):
        pattern = flat(match[0]).strip("\"'“”‘’ ").removeprefix("./")
        if len(pattern) > MAX_NAME_CHARS:
            raise at_line(line, f"a pattern is over {MAX_NAME_CHARS} characters.", "Split it.")
        for count, each in enumerate(_expanded(pattern) if pattern else (), len(found)):
            if count >= MAX_PATTERNS:
                raise at_line(line, f"there are over {MAX_PATTERNS} patterns.", "Use wider ones.")
            found[each] = None
    return [each for each in found if each]


def _expanded(pattern: str) -> Iterator[str]:
    """A lesson's paths have no braces, so `*.{ts,tsx}` becomes two."""
    if not (group := _BRACES.search(pattern)):
        yield pattern
        return
    for choice in group[1].split(","):
        yield from _expanded(pattern[: group.start()] + choice.strip() + pattern[group.end() :])
