"""Every type of event and kind of record, by name. A feature's model is loaded on first use."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from . import installed
from .manifest import Feature, StockFeature, load
from .model.records import DEFINED_KINDS, Record
from .model.rules import DEFINED_TYPES, Change, Payload, Stamp, State

T = TypeVar("T")


class _Catalog(Mapping[str, T]):
    """Finds a class by name, but only if a manifest declares that name.

    A class that is merely defined is ignored, because it is no part of the index's revision.
    """

    def __init__(
        self, declared: Callable[[Feature], Sequence[str]], defined: Mapping[tuple[str, str], T]
    ) -> None:
        self._declared, self._defined = declared, defined
        self._found: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._found:
            feature = next((f for f in installed.features() if name in self._declared(f)), None)
            if feature is None:
                raise KeyError(name)
            if not self._modules(name, feature):
                installed.load_model(feature)
            module = self._modules(name, feature)[-1]
            import_module(module)  # this waits if another thread is still importing it
            self._found[name] = self._defined[name, module]
        return self._found[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._found.get(name) or super().get(name, default)

    def __iter__(self) -> Iterator[str]:
        return (name for feature in installed.features() for name in self._declared(feature))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _modules(self, name: str, feature: Feature) -> list[str]:
        """The feature's modules that have defined this name so far."""
        return [
            module
            for defined, module in list(self._defined)
            if defined == name and installed.is_within(module, feature)
        ]


TYPES: Mapping[str, type[Payload]] = _Catalog(lambda feature: feature.events, DEFINED_TYPES)
KINDS: Mapping[str, type[Record]] = _Catalog(lambda feature: feature.kinds, DEFINED_KINDS)


@cache
def reader_of(kind: str) -> Callable[[State, Any], Record]:
    """The function that gives a record of this kind as a reader sees it, with its status."""
    for feature in installed.stock():
        if isinstance(feature, StockFeature) and kind in feature.readers:
            return load(feature, feature.readers[kind])  # type: ignore[no-any-return]
    return lambda state, record: record._as_of(state.now)


@cache
def followers_of(kind: str) -> list[Callable[[Change, Stamp, State], Iterable[Change]]]:
    """The functions by which other features react when a record of this kind changes."""
    return [
        load(feature, feature.followers[kind])
        for feature in installed.stock()
        if isinstance(feature, StockFeature) and kind in feature.followers
    ]
