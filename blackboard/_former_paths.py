"""Modules that are gone, but whose names users have stored.

Pickle and LangGraph's serializer store a class as its module and its name. The first release kept
its classes under `blackboard.model`, `blackboard.api` and `blackboard.index`. Importing any module
there gives a stand-in, which finds a class by its name alone.
"""

import sys

TYPE_CHECKING = False  # every hook loads this module, so it does not import `typing`
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_GONE = ("blackboard.model.", "blackboard.api.", "blackboard.index.")


class FormerPaths:
    """A finder and a loader, for `sys.meta_path`."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if not f"{name}.".startswith(_GONE):
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        vars(module)["__getattr__"] = _class_named


def _class_named(name: str) -> object:
    package = sys.modules["blackboard"]
    if name in package.__all__:
        return getattr(package, name)
    if name[:1].isupper():  # a record or an error that verbs give, but that is not exported
        from blackboard.kernel import installed

        for feature in installed.stock():
            if feature.events:
                installed.load_model(feature)
        for base in (package.Record, package.BlackboardError):
            for each in _subclasses(base):
                if each.__name__ == name and each.__module__.startswith("blackboard."):
                    return each
    raise AttributeError(f"No class of the library is named {name!r}.")


def _subclasses(base: type) -> "Iterator[type]":
    children: list[type] = base.__subclasses__()
    for each in children:
        yield each
        yield from _subclasses(each)
