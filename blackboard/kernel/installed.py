"""Which features there are: the stock ones, and plug-ins found by entry point."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from blackboard.features import STOCK

from .manifest import Feature, load

ENTRY_POINTS = "blackboard.features"


class PlugIns(NamedTuple):
    features: list[Feature]
    problems: dict[str, str]
    """Why each faulty plug-in was left out, by the name of its entry point."""


def stock() -> Iterator[Feature]:
    """Each manifest is imported as it is reached, so a search that ends early loads only a few."""
    return (import_module(f"blackboard.{name}").feature for name in STOCK)


def features() -> Iterator[Feature]:
    yield from stock()
    yield from plug_ins().features


@cache
def plug_ins() -> PlugIns:
    """Load and check the installed plug-ins. Nothing of a faulty one is used."""
    found = PlugIns([], {})
    if not _may_have_plug_ins():
        return found
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda each: each.name):
        try:
            feature = entry.load()
            if feature not in found.features:
                check = load(next(stock()), "write.manifest_checks:check")
                check(feature, [*stock(), *found.features])
                found.features.append(feature)
        except (Exception, SystemExit) as error:
            why = found.problems[entry.name] = f"{type(error).__name__}: {error}"
            warn(f"The plug-in {entry.name} is left out. {why}")
    return found


def _may_have_plug_ins() -> bool:
    """Most hosts have none, and this finds that out without the slow `importlib.metadata`.

    Packages in an archive, in an egg or behind a special finder count as "maybe".
    """
    if any(hasattr(f, "find_distributions") and f is not PathFinder for f in sys.meta_path):
        return True
    for folder in map(Path, sys.path):
        if os.path.isfile(folder) or folder.suffix.lower() == ".egg":  # noqa: PTH113 (it never raises)
            return True
        with suppress(OSError):
            for name in os.listdir(folder):  # noqa: PTH208 (making a path of each name is slow)
                if name.lower().endswith("-info") and _names_plug_ins(f"{folder}/{name}"):
                    return True
    return False


def _names_plug_ins(metadata: str) -> bool:
    with suppress(OSError), open(f"{metadata}/entry_points.txt", "rb") as file:  # noqa: PTH123
        return ENTRY_POINTS.encode() in file.read()
    return False


def warn(message: str) -> None:
    """Use the log, since a filter could turn a Python warning into an error in every command."""
    import logging

    logging.getLogger("blackboard.plug_ins").warning(message)


def is_stock(defined: object) -> bool:
    """Whether a class, an instance or a function is the library's own."""
    return f"{defined.__module__}.".startswith("blackboard.")


def load_model(feature: Feature) -> None:
    """Import the feature's `model`, which defines its events and records."""
    import pkgutil

    model = import_module(f"{feature.package}.model")
    for part in pkgutil.iter_modules(getattr(model, "__path__", ())):
        import_module(f"{model.__name__}.{part.name}")


def is_within(module: str, feature: Feature) -> bool:
    return f"{module}.".startswith(f"{feature.package}.")
