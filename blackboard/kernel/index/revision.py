"""The revision: a hash of the code that folds the log in this process.

Being a hash, it never has to be raised by hand. It is part of the name of every derived file.
Processes that have other plug-ins, or another release, therefore keep an index each, and none reads
or overwrites rows that it does not understand.
"""

import sys
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path

import blackboard
from blackboard.kernel import installed

_STOCK_CODE = (
    "kernel/model/*.py",
    "kernel/index/*.py",
    "kernel/index/trimming/*.py",
    "features/*/__init__.py",
    "features/*/model.py",
    "features/*/model/*.py",
)


@cache
def revision() -> str:
    root = Path(blackboard.__file__).parent
    # The code may be installed as bytecode alone, or be inside an archive or an executable.
    found = (file for each in _STOCK_CODE for file in root.glob(f"{each}*"))
    files = sorted((file for file in found if file.suffix in (".py", ".pyc")), key=str)
    files = files or [
        Path(getattr(sys.modules["blackboard"].__loader__, "archive", sys.executable))
    ]
    return _hashed(files, f"{blackboard.__version__} {plug_ins_revision()}")


def plug_ins_revision() -> str:
    """A hash of the plug-ins that have events."""
    files: list[Path] = []
    named: list[str] = []
    for feature in installed.plug_ins().features:
        if feature.events:
            named += feature.events
            for folder in import_module(feature.package).__path__:
                files += sorted(Path(folder).rglob("*.py"))
    return _hashed(files, " ".join(named))


@cache
def revision_with(folder: Path) -> str:
    """The revision of data that the code in this folder derives from the index."""
    return f"{revision()}-{_hashed(sorted(folder.glob('*.py')), '')}"


def index_name() -> str:
    return f"index-{revision()}.db"


def _hashed(files: list[Path], words: str) -> str:
    digest = sha256(words.encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
