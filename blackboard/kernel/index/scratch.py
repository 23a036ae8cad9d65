"""An empty, private index in a temporary folder, for a replay or for loading a base."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from blackboard.common.errors import Unavailable

from .tables import Damaged, Tables


@contextmanager
def scratch(within: Path | None) -> Iterator[Tables]:
    """Give `within` the real index's folder, so that a purge deletes it if this process dies."""
    with TemporaryDirectory(prefix="replay-", dir=within, ignore_cleanup_errors=True) as folder:
        tables = Tables(Path(folder) / "index.db")
        tables.path.touch()
        try:
            tables.open()
            yield tables
        except Unavailable as error:
            if tables.path.exists():
                raise
            # SQLite reports an I/O error if an erasure deletes the file while it is being opened.
            raise Damaged(f"{tables.path} was deleted while in use.", "Try again.") from error
        finally:
            tables.close()
