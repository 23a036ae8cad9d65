"""Savings for a process that runs one stock command or one hook, and so is mostly start-up.

They change the whole interpreter, so they are never made in a user's program, in a process that
runs a team, or in a server.
"""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_POSTPONED = {
    "msgspec": ["msgspec.inspect"],
    "nats": ["nats.js", "aiohttp", "multidict"],  # its JetStream client, and WebSockets
    "pydantic.plugin._loader": ["importlib.metadata"],
}
"""For a library's module, the slow modules that it imports and that a command seldom needs."""


def prepare() -> None:
    gc.set_threshold(200_000)  # start-up makes fewer objects than this, and little garbage
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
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
        stand_ins = [_StandIn(name) for name in _POSTPONED[self.name] if name not in sys.modules]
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
        if name == "entry_points":  # pydantic imports it by name, and then never calls it
            return lambda **selection: self._real().entry_points(**selection)
        return getattr(self._real(), name)

    def _real(self) -> ModuleType:
        self.withdraw()
        return import_module(self.__name__)
