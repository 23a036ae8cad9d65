"""Which features there are: the stock ones, and plug-ins found by entry point."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from blackboard.features import STOCK

from .manifest import Feature, load

ENTRY_POINTS = "blackboard.features"


class PlugIns(NamedTuple):
    features: list[Feature]
    problems: dict[str, str]
    """Why each of the others was left out, by the name of its entry point."""


def stock() -> Iterator[Feature]:
    """Each manifest is imported as it is reached, so a search that ends early loads only a few."""
    return (import_module(f"blackboard.{name}").feature for name in STOCK)


def features() -> Iterator[Feature]:
    yield from stock()
    yield from plug_ins().features


@cache
def plug_ins() -> PlugIns:
    """A plug-in is loaded whole, and one that is faulty is left out whole."""
    from importlib.metadata import distributions, entry_points

    found = PlugIns([], {})
    # Most hosts have none, and this finds that out in a third of the time that parsing takes.
    if not any(ENTRY_POINTS in (d.read_text("entry_points.txt") or "") for d in distributions()):
        return found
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


def warn(message: str) -> None:
    """It is logged, since a filter could turn a warning into an error that stops every command."""
    import logging

    logging.getLogger("blackboard.plug_ins").warning(message)


def is_stock(defined: object) -> bool:
    """Whether a class, an instance or a function is the library's own."""
    return f"{defined.__module__}.".startswith("blackboard.")


def load_model(feature: Feature) -> None:
    """Import the feature's `model`, which defines its events and records."""
    model = import_module(f"{feature.package}.model")
    for part in pkgutil.iter_modules(getattr(model, "__path__", ())):
        import_module(f"{model.__name__}.{part.name}")


def is_within(module: str, feature: Feature) -> bool:
    return f"{module}.".startswith(f"{feature.package}.")
