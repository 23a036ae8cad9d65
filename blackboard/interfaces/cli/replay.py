"""`blackboard replay`."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from blackboard.interfaces.results import jsonable

from .command import CommandCall, Subcommand, show, stoppable
from .options import completing
from .output import Said

if TYPE_CHECKING:
    from blackboard import Event
    from blackboard.control.replay.differences import Replay

_DIFFERS = 1
_NOTES = {
    "erased": "Jobs left out, because some of their content is erased",
    "pending": "Events that the team had not got round to by the end",
    "unsent": "Outside events left out, because what they answered is no longer made",
}


@click.command(cls=Subcommand, local=True, without=("at",), unused=("agent", "run"))
@click.argument("team", type=completing("FILE"))
@click.option("--since", metavar="WHEN", help="Begin after this position or time, or 7d ago.")
@click.option("--until", metavar="WHEN", help="End at this one. Default: now.")
@click.option("--into", metavar="LOCATION", help="Keep the scratch board in this new folder.")
@click.option(
    "--steps",
    metavar="recorded|missing|live",
    help="Run no step (the default), those that have no record, or all.",
)
def replay(call: CommandCall, team: str, **flags: Any) -> None:
    """Run a team's code on recorded events, and show what differs. The status is 1 if any does.

    The board is only read. Steps are answered from the record, and code outside them really runs.

    Args:
        team: A .toml file; or a module or .py file, a colon, and the name of a Team in it.

    Example:
        blackboard replay ops:team --since 7d
        blackboard replay team.toml --since 2030-01-01 --until 2030-01-08 --json
    """
    from blackboard.control.loader import load

    loaded, board = load(team)[0], call.open()
    with stoppable():
        found = loaded.replay(board, **{k: v for k, v in flags.items() if v is not None})
    show(Said("\n".join(_lines(found)), jsonable(found)), as_json=call.json)
    if found.differences:
        click.get_current_context().exit(_DIFFERS)


def _lines(found: "Replay") -> Iterator[str]:
    jobs = 0
    for (root, began), differences in groupby(found.differences, lambda d: (d.root, d._began)):
        jobs += 1
        yield f"{root[:8]}  {_described(began) if began else 'only in the replay'}"
        for each in differences:
            yield f"  {each.agent}"
            for sign, events in (("-", each.before), ("+", each.after)):
                yield from (f"    {sign} {_described(e)}" for e in events if e.id in each._changed)
            yield from (f"    ? The step {name!r} has no record." for name in each.missing_steps)
        yield ""
    yield f"Jobs that differ: {jobs:,}. The same: {found.same:,}."
    yield from (f"{note}: {n:,}." for name, note in _NOTES.items() if (n := getattr(found, name)))
    if any(each.missing_steps for each in found.differences):
        yield "To run the steps that have no record, add `--steps missing`."


def _described(event: "Event") -> str:
    if event.type == "trigger.parked":
        last_line = event.text.strip().rpartition("\n")[2]
        return f"parked ({event.details['reason']})  {last_line}"
    details = {k: v for k, v in event.details.items() if k != "digest" and v != event.text}
    shown = [json.dumps(each, ensure_ascii=False) for each in (event.data, details) if each]
    text = event.text.replace("\n", "\\n")
    return "  ".join(filter(None, [event.topic or event.type, text, *shown]))
