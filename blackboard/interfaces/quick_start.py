"""Savings for a process that runs one stock command or one hook, and so is mostly start-up.

They change the whole interpreter, so they are never made in a user's program, in a process that
runs a team, or in a server.
"""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_POSTPONED = {
    "msgspec": ["msgspec.inspect"],
    # The log uses neither nats-py's JetStream client nor its WebSockets.
    "nats": ["nats.js", "aiohttp", "multidict", "importlib.metadata"],
    "pydantic.plugin._loader": ["importlib.metadata"],
}
"""For a library's module, the slow modules that it imports and that a command seldom needs."""


def prepare() -> None:
    gc.set_threshold(200_000)  # start-up makes fewer objects than this, and little garbage
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _POSTPONED else None
        if not (spec and type(spec.loader) is SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """Gives a library stand-ins for its slow imports. Any later import gets the real module."""

    def exec_module(self, module: ModuleType) -> None:
        stand_ins = [
            _Metadata(name) if name == "importlib.metadata" else _StandIn(name)
            for name in _POSTPONED[self.name]
            if name not in sys.modules
        ]
        for each in stand_ins:
            sys.modules[each.__name__] = each
            package, _, child = each.__name__.rpartition(".")
            if package == self.name:
                setattr(module, child, each)
        try:
            return super().exec_module(module)
        except ImportError:
            pass  # this version of the library needs more than a stand-in
        finally:
            for each in stand_ins:
                each.withdraw()
        return super().exec_module(module)


class _StandIn(ModuleType):
    """Imports the real module when one of its names is used."""

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._real(), name)

    def _real(self) -> ModuleType:
        self.withdraw()
        return import_module(self.__name__)


class _Metadata(_StandIn):
    """Stands in for `importlib.metadata`, from which libraries import two functions by name."""

    def entry_points(self, **selection: str) -> object:
        """Gives pydantic no plug-ins. Its own switch is a variable that children would inherit."""
        return () if selection == {"group": "pydantic"} else self._real().entry_points(**selection)

    def version(self, package: str) -> object:
        """nats-py asks for its own version, which is in the name of its metadata's folder."""
        prefix, suffix = f"{package.replace('-', '_')}-", ".dist-info"
        for folder in sys.path:
            with suppress(OSError):
                for name in os.listdir(folder):  # noqa: PTH208
                    if name.startswith(prefix) and name.endswith(suffix):
                        return name.removeprefix(prefix).removesuffix(suffix)
        return self._real().version(package)
