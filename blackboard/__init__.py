"""Durable shared memory and coordination for AI agents.

Names load on first use, so that a quick command pays only for what it needs.
"""

import sys

from ._former_paths import FormerPaths

TYPE_CHECKING = False  # importing it from typing would slow every hook

__version__ = "0.1.0"

_ERRORS = "BlackboardError Conflict Corrupt Denied Invalid LeaseLost NotFound Unavailable"
_OWN = {"Board": "blackboard.board", **dict.fromkeys(_ERRORS.split(), "blackboard.common.errors")}

sys.meta_path.append(FormerPaths())


def _exports(until: str | None = None) -> dict[str, str]:
    """The module of each exported name. The search stops early once it has found `until`."""
    from importlib import import_module

    found = dict(_OWN)
    if until not in found:
        for package in import_module("blackboard.features").STOCK:
            feature = import_module(f"blackboard.{package}").feature
            for module, _, name in (target.partition(":") for target in feature.exports):
                found[name] = f"{feature.package}.{module}"
            if until in found:
                break
    return found


if TYPE_CHECKING:
    from ._stock import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__all__":
            return sorted(_exports())
        if not name.startswith("_") and (module := _exports(name).get(name)):
            globals()[name] = getattr(import_module(module), name)
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*sorted(_exports()), "__version__"]
