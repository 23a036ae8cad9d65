"""Drawers, and matching lessons to what an agent is doing.

A lesson is indexed under cues, such as "tool:bash" or "path:migrations". Looking up a situation's
cues finds the lessons that may apply, without reading the others.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from blackboard.kernel.model import globs
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .tools import ToolUse

MAX_DRAWERS = 200
_PHRASE_WORDS = 4
_WORD = re.compile(r"[^\W_]+[+#]*")


class Drawer(Frozen):
    """Lessons that load together, and when they do."""

    name: str = Field(description="Its name")
    about: str = Field(default="", description="What it is for")
    holds: list[str] = Field(description="The topics of its lessons")
    always: bool = Field(default=False, description="Whether it is in every briefing")
    paths: list[str] = Field(default_factory=list, description="Patterns of files that open it")
    tools: list[str] = Field(default_factory=list, description="Tools that open it")
    topics: list[str] = Field(default_factory=list, description="Words of a prompt that open it")
    tasks: list[str] = Field(default_factory=list, description="Labels of tasks that open it")


class Layout(Record, kind="drawer_layout"):
    """The board's drawers."""

    drawers: list[Drawer] = Field(default_factory=list, description="In the order of their file")

    def _filing(self) -> tuple[str | None, float]:
        return None, 0  # a layout is changed only to retire it


class DrawersSet(Payload, type="drawers.set"):
    """Replaces all the drawers."""

    CONTENT = frozenset({"drawers"})
    RECORD = Layout

    drawers: list[dict[str, Any]] = Field(default_factory=list)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for each in self.drawers:
            # Reject a malformed drawer here, or it would break every briefing.
            Drawer.model_validate(each)
        if earlier := state.occupant(Layout, ""):
            yield Change.to(earlier)
        yield Change.new(Layout, event, "")


def in_force(state: State) -> list[Drawer]:
    layout = state.occupant(Layout, "")
    return layout.drawers if layout else []


def arrange(state: State, *, drawers: list[dict[str, Any]]) -> Proposal:
    if [each.model_dump() for each in in_force(state)] == drawers:
        return Proposal()
    return Proposal([Draft(DrawersSet(drawers=drawers), DrawersSet.TYPE)], advances=["drawers"])


class Situation(NamedTuple):
    """What an agent is doing, in the terms that lessons and drawers are matched by."""

    paths: Mapping[str, Sequence[Sequence[str]]]
    """The paths, split into segments. Each is listed under every `_anchor` that could match it."""
    use: ToolUse
    phrases: frozenset[str]
    """The labels, and every sequence of one to four words in the prompt."""
    labels: frozenset[str]
    """The labels of the agent's tasks."""

    @classmethod
    def of(
        cls,
        path: str | None,
        tool: str | None,
        prompt: str | None,
        labels: Sequence[str] = (),
        command: str | None = None,
    ) -> "Situation":
        words = phrase(prompt or "").split()
        phrases = {
            " ".join(words[start : start + length])
            for start in range(len(words))
            for length in range(1, _PHRASE_WORDS + 1)
        }
        tags = frozenset(map(phrase, labels))
        use = ToolUse(tool, command)
        paths: dict[str, list[Sequence[str]]] = {}
        for each in dict.fromkeys([path or "", *use.paths()]):
            if segments := globs.segments(posixpath.normpath(each)):
                for anchor in dict.fromkeys((*reversed(segments), _ending(segments[-1]), "*")):
                    paths.setdefault(anchor, []).append(segments)
        return cls(paths, use, tags | phrases, tags)

    def cues(self) -> list[str]:
        return [
            *self.use.cues(),
            *(f"path:{each}" for each in self.paths),
            *(f"topic:{each}" for each in sorted(self.phrases)),
        ]

    def meets(self, paths: Sequence[str], tools: Sequence[str], topics: Sequence[str]) -> bool:
        return (
            any(map(self.use.is_of, tools))
            or any(phrase(topic) in self.phrases for topic in topics)
            or any(
                _is_under(path, pattern)
                for pattern in (paths if self.paths else ())
                for path in self.paths.get(_anchor(pattern), ())
            )
        )

    def opens(self, drawer: Drawer) -> bool:
        by_task = any(phrase(label) in self.labels for label in drawer.tasks)
        return by_task or self.meets(drawer.paths, drawer.tools, drawer.topics)


def _is_under(path: Sequence[str], pattern: str) -> bool:
    """Whether a path matches a pattern, at any depth. A folder matches everything in it."""
    return globs.covers([globs.ANY_DEPTH, *globs.segments(pattern)], path)


def phrase(text: str) -> str:
    """The form in which topics are compared: words in lower case, without punctuation."""
    return " ".join(_WORD.findall(text.casefold()))


def is_topic(text: str) -> bool:
    return 0 < len(phrase(text).split()) <= _PHRASE_WORDS


def cues_of(
    paths: Sequence[str] = (), tools: Sequence[str] = (), topics: Sequence[str] = ()
) -> list[str]:
    """The cues to index a lesson under. Any situation that it applies to has one of them."""
    return [
        *(f"path:{_anchor(each)}" for each in paths),
        *(f"tool:{each.casefold()}" for each in tools),
        *(f"topic:{phrase(each)}" for each in topics),
    ]


def cues_held_by(drawers: Iterable[Drawer]) -> list[str]:
    """The cues of the lessons that these drawers hold."""
    return cues_of(topics=[topic for drawer in drawers for topic in drawer.holds])


def _anchor(pattern: str) -> str:
    """The part of a path pattern to index: its last literal segment, or else its extension."""
    parts = globs.segments(pattern) or ["*"]
    literal = [part for part in parts if not globs.is_wild(part)]
    ending = _ending(parts[-1])
    return literal[-1] if literal else "*" if globs.is_wild(ending[1:]) else ending


def _ending(name: str) -> str:
    return f"*.{name.rpartition('.')[2]}" if "." in name else "*"
