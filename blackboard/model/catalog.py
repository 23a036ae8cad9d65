"""Every type of event and kind of record. Importing a concept's file is what registers its own."""

from importlib import import_module
from pkgutil import iter_modules

from . import __path__ as _folder
from .records import KINDS as KINDS
from .rules import TYPES as TYPES

for _module in iter_modules(_folder):
    import_module(f"{__package__}.{_module.name}")
