"""The files that a tool call works on, and warnings if it edits any that others have reserved."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from blackboard.common.checkout_paths import relative_to_checkout
from blackboard.features.lessons.model.commands import calls_in
from blackboard.features.reservations.model.reservations import Reservation
from blackboard.features.reservations.model.rules import described
from blackboard.kernel.model.quoting import listing, name, visible
from blackboard.kernel.model.secrets import scrub

from .conversation import Conversation

_CHANGERS = {"rm", "mv", "tee", "truncate", "patch"}
_IN_PLACE = re.compile(r"-[a-zA-Z]*i|--in-place")
_READ, _WRITTEN = (re.compile(rf"""{sign}\s*["']?([^\s"'<>|;&]+)""") for sign in "<>")
_BATCH = 50


def named(talk: Conversation) -> list[str]:
    """The files that the tool was given, relative to the checkout's root, as in lessons."""
    return [_from_root(talk, path) for path in talk.event.paths]


def edited(talk: Conversation) -> list[str]:
    """The files that the call plainly changes."""
    return talk.event.paths if talk.event.edits else _changed_by(talk.event.command)


def edits_checkout(talk: Conversation) -> bool:
    """Whether the call is an edit. A command's redirection to /dev/null or /tmp is not."""
    return talk.event.edits or any(relative_to_checkout(x, _here(talk)) for x in edited(talk))


def warnings(talk: Conversation) -> Iterator[tuple[str, str]]:
    """A key and a warning for each of other agents' reservations that the call would break."""
    done = "are about to edit" if talk.event.moment == "before" else "have just edited"
    for held, paths in _reserved(talk, edited(talk)):
        files = listing(paths, 200)
        yield (
            f"{held.id} {files}",
            visible(
                f"Warning: you {done} files that are reserved ({files}). "
                f"{described(held, held.paths)}. Leave them alone, or agree it first: "
                f"send an inbox message to {name(held.run or held.agent)}."
            ),
        )


def _reserved(talk: Conversation, paths: Iterable[str]) -> Iterable[tuple[Reservation, list[str]]]:
    """Others' reservations that cover any of the paths, each with the paths that it covers."""
    here = _here(talk)
    inside = [path for path in paths if relative_to_checkout(path, here) not in (None, ".")]

    def others(paths: list[str]) -> list[Reservation]:
        own = (talk.board.agent, talk.run), (talk.board.agent, None)
        held = talk.board.reservations.list(paths=[str(here / path) for path in paths])
        return [each for each in held if (each.agent, each.run) not in own]

    found: dict[str, tuple[Reservation, list[str]]] = {}
    for start in range(0, len(inside), _BATCH):
        if others(batch := inside[start : start + _BATCH]):
            for path in batch:
                for held in others([path]):
                    found.setdefault(held.id, (held, []))[1].append(_from_root(talk, path))
    return found.values()


def _from_root(talk: Conversation, path: str) -> str:
    return scrub(relative_to_checkout(path, _here(talk)) or path)


def _here(talk: Conversation) -> Path:
    return talk.folder / talk.event.folder


def _changed_by(command: str) -> list[str]:
    """The files that a shell command plainly writes to or removes."""
    found: list[str] = []
    only_read = {*_READ.findall(command)} - {*_WRITTEN.findall(command)}
    for call in calls_in(command):
        found += (file for file in call.files if ">" in command and file not in only_read)
        operands = [*call.operands]
        if call.program in ("sed", "perl") and any(map(_IN_PLACE.match, call.words[1:])):
            found += operands[1:]
        elif call.program in _CHANGERS:
            found += operands
        elif call.program == "git" and operands[:1] in (["rm"], ["mv"], ["restore"]):
            found += operands[1:]
        elif call.program == "cp":
            found += operands[-1:]
    return [
        each for each in dict.fromkeys(found) if each and not each.isdigit() and "$" not in each
    ]
