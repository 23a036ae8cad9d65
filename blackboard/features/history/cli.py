"""The flags that `events` and `watch` have beyond their verbs: `--format` and `--once`."""

from itertools import islice
from typing import Any

import click

from blackboard import Board
from blackboard.common.errors import NotFound
from blackboard.interfaces.cli.command import CommandCall
from blackboard.interfaces.cli.output import json_text, remark
from blackboard.interfaces.cli.verbs import Signature
from blackboard.kernel.model.cloudevents import to_cloudevent
from blackboard.kernel.write.pages import Listing

_EVENTS = Signature(Board.events)
_FORMAT = click.Option(
    ["--format"],
    type=click.Choice(["cloudevents"]),
    help="Print CloudEvents 1.0, one a line: all of them, unless --limit is given.",
)


def _events(call: CommandCall, /, format: str | None, **given: Any) -> object:
    arguments = _EVENTS.read(given)
    board = call.open()
    if format is None:
        is_bare = given["after"] is None and given["cursor"] is None and not call.json
        if is_bare and (floor := board.status().trimmed_through):
            _untrimmed(board, floor, arguments)
            return None
        return board.events(**arguments)
    if given["limit"] is None:
        del arguments["limit"]
    page, board_id = board.events(**arguments), board.status().id
    for event in page:
        print(json_text(to_cloudevent(event, board_id)))
    if page.cursor:
        remark(f"For more, add --cursor {page.cursor} or leave out --limit.")
    return None


def _untrimmed(board: Board, floor: int, arguments: dict[str, Any]) -> None:
    """Print the events since the trim, so that a casual look does not wait for cold storage."""
    from blackboard.interfaces.cli.layout import describe

    page = board.events(**{**arguments, "after": floor})
    describe(Listing(page.items, page.total))
    if page.cursor:
        more = f"--after {floor} --cursor {page.cursor}"
        remark(f"{len(page):,} of {page.total:,}. For more, add {more} or raise --limit.")
    remark(f"The board is trimmed through position {floor}. For earlier events, add --after 0.")


events = _EVENTS.command("events", _events, _FORMAT)
events.doc.example.append("blackboard events --format cloudevents > events.jsonl")


_WATCH = Signature(Board.watch)
_ONCE = click.Option(
    ["--once"],
    is_flag=True,
    help="Print the first event and end. If --timeout passes first, the exit status is 3.",
)


def _watch(call: CommandCall, /, once: bool, **given: Any) -> object:
    arguments = _WATCH.read(given)
    events = call.open().watch(**arguments)
    if not once:
        return events
    if first := list(islice(events, 1)):
        return iter(first)
    raise NotFound("No event arrived in time.", "Lengthen --timeout, or look back with --after.")


watch = _WATCH.command("watch", _watch, _ONCE)
watch.doc.example.append("blackboard watch deploy.done --once --timeout 10m --json")
