"""`blackboard turns prune`."""

from typing import Any

from blackboard.interfaces.cli.command import CommandCall
from blackboard.interfaces.cli.output import Said
from blackboard.interfaces.cli.verbs import Signature

from .verbs.turns import TurnVerbs

_PRUNE = Signature(TurnVerbs.prune)


def _prune(call: CommandCall, /, **given: Any) -> Said:
    arguments = _PRUNE.read(given)
    count = call.open().turns.prune(**arguments)
    return Said(f"Deleted {count:,} snapshot{'' if count == 1 else 's'}.", count)


prune = _PRUNE.command("prune", _prune)
