"""The text of a file or of standard input.

Invariant: every pass reads the same text. The bytes are copied once to a nameless temporary
file, so a file that changes after it was checked cannot slip an unchecked row onto the board.
"""

import codecs
import hashlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

from blackboard.common.errors import Invalid, NotFound
from blackboard.common.file_kinds import START_CHARS
from blackboard.common.textfiles import FENCE, PASTED, evident_encoding, unmarked_encoding

from .problems import at_line, shown

MAX_ROW_CHARS = 32 * 2**20
_CHUNK_BYTES = 2**20
_NAME_ENCODING = "Save the file as UTF-8, or name its encoding, as in --encoding cp1251."
_SAVE_AS_TEXT = "Save it as CSV, TSV, JSON or JSON Lines."
_SIGNATURES = {
    b"PK\x03\x04": ("a spreadsheet (.xlsx, .ods) or a zip archive", _SAVE_AS_TEXT),
    b"\xd0\xcf\x11\xe0": ("a spreadsheet (.xls)", _SAVE_AS_TEXT),
    b"\x1f\x8b": ("compressed", "Unpack it: gunzip -c FILE | blackboard observe --from -"),
    b"%PDF-": ("a PDF", _SAVE_AS_TEXT),
}


class SourceFile:
    """A private copy of the input, known to be text in `encoding`."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self.name = "Standard input" if path == "-" else repr(path)
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115 (owned until close)
        try:
            self.sha256 = self._fill(path)
            self.encoding = self._choose_encoding(encoding)
            self._refuse_fence()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._copy.close()

    def text(self) -> IO[str]:
        """A new reader from the start, with every kind of line end read as a line feed."""
        return io.TextIOWrapper(io.BufferedReader(_View(self._copy)), self.encoding)

    def start(self) -> str:
        """Enough of the text to tell what kind of file it is."""
        with self.text() as text:
            return text.read(START_CHARS)

    def lines(self) -> Iterator[str]:
        with self.text() as text:
            number = 0
            while line := text.readline(MAX_ROW_CHARS + 1):
                number += 1
                if len(line) > MAX_ROW_CHARS:
                    raise at_line(
                        number,
                        f"the line is longer than the limit of {MAX_ROW_CHARS:,} characters.",
                        "Put each observation on a line of its own.",
                    )
                yield line.lstrip("\ufeff\x1a")  # byte-order and end-of-file marks

    def _fill(self, path: str) -> str:
        digest = hashlib.sha256()
        try:
            with _open(path) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    if not self._copy.tell():
                        self._refuse_binary(chunk)
                    digest.update(chunk)
                    self._copy.write(chunk)
            self._copy.flush()
        except (FileNotFoundError, NotADirectoryError) as error:
            raise NotFound(f"There is no file {self.name}.", "Check the path.") from error
        except IsADirectoryError as error:
            raise Invalid(f"{self.name} is a folder.", "Name a file inside it.") from error
        except OSError as error:
            raise Invalid(
                f"{self.name} cannot be read: {error.strerror}.",
                "Check its permissions, and that the temporary folder has room for a copy.",
            ) from error
        return digest.hexdigest()

    def _refuse_binary(self, start: bytes) -> None:
        for signature, (kind, hint) in _SIGNATURES.items():
            if start.startswith(signature):
                raise Invalid(f"{self.name} is {kind}, not text.", hint)
        if bytes(8) in start[:1024]:
            raise Invalid(f"{self.name} is binary, not text.", _SAVE_AS_TEXT)

    def _refuse_fence(self) -> None:
        """Refuse a code block: in a table of one column, its closing ``` would load as a row."""
        with self.text() as text:
            if text.read(1024).lstrip("\ufeff \t\n").startswith(FENCE):
                raise Invalid(f"{self.name} begins as a block of Markdown.", PASTED[FENCE])

    def _chunks(self) -> Iterator[bytes]:
        view = _View(self._copy)
        while chunk := view.read(_CHUNK_BYTES):
            yield chunk

    def _choose_encoding(self, named: str | None) -> str:
        try:
            "a".encode(named or "utf-8")
        except (LookupError, ValueError) as error:
            raise Invalid(f"There is no text encoding {shown(named)}.", _NAME_ENCODING) from error
        start = next(self._chunks(), b"")
        encoding = named or evident_encoding(start) or unmarked_encoding(self._chunks())
        if line := self._undecodable_line(encoding):
            raise at_line(
                line, f"the text is not valid {named or encoding.upper()}.", _NAME_ENCODING
            )
        return encoding

    def _undecodable_line(self, encoding: str) -> int | None:
        decoder = codecs.getincrementaldecoder(encoding)()
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        line = 1
        try:
            for chunk in self._chunks():
                text, nul, _ = newlines.decode(decoder.decode(chunk)).partition("\0")
                line += text.count("\n")
                if nul:
                    raise at_line(line, "the content is binary, not text.", _SAVE_AS_TEXT)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
            return line + newlines.decode(before, final=True).count("\n")
        except UnicodeError:
            return line
        return None


class _View(io.RawIOBase):
    """Reads a shared file from a position of its own, so that passes can overlap."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offset = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._file.fileno(), len(buffer), self._offset)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def _open(path: str) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")
