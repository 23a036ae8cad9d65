"""Ed25519 keys, each in a file. Whoever can read an agent's key can act as that agent."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from blackboard.common.errors import Corrupt, Unavailable
from blackboard.common.textfiles import decode
from blackboard.log import disk


class Signer:
    def __init__(self, seed: bytes | None = None) -> None:
        from nacl import bindings  # a command that only reads need not load it

        self._sign = bindings.crypto_sign
        public, self._secret = bindings.crypto_sign_seed_keypair(seed or os.urandom(32))
        self.public_key = public.hex()

    def sign(self, message: bytes) -> bytes:
        return self._sign(message, self._secret)[:64]


def verify(public_key: str, message: bytes, signature: bytes) -> bool:
    from nacl import bindings
    from nacl.exceptions import BadSignatureError

    try:
        bindings.crypto_sign_open(signature + message, bytes.fromhex(public_key))
    except BadSignatureError:
        return False
    return True


class Keyring:
    """A folder with a folder of keys for each board."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._signers: dict[tuple[str, str], Signer] = {}

    def has(self, board: str, agent: str) -> bool:
        return self._path(board, agent).exists()

    def signer(self, board: str, agent: str) -> Signer:
        """The agent's key on this host, made on first use."""
        if (board, agent) not in self._signers:
            path = self._path(board, agent)
            try:
                if not path.exists():
                    _create(path, os.urandom(32).hex().encode() + b"\n")
                seed = decode(path.read_bytes(), path, lenient=True).strip()
            except OSError as error:
                raise Unavailable(
                    f"Cannot keep a key at {path}: {error.strerror}.",
                    "Make the folder writable, or name another in BLACKBOARD_KEYS.",
                ) from error
            if not re.fullmatch(r"[0-9a-f]{64}", seed):
                raise Corrupt(
                    f"{path} does not hold a key.", "Restore it, or delete it to get a new key."
                )
            self._signers[board, agent] = Signer(bytes.fromhex(seed))
        return self._signers[board, agent]

    def share(self, board: str, other: "Keyring", as_board: str) -> None:
        """Give another keyring those of this board's keys that it lacks."""
        for path in (self.folder / board).glob("*.key"):
            _create(other.folder / as_board / path.name, path.read_bytes())

    def share_all(self, board: str, other: "Keyring") -> None:
        """Like `share`, with the tokens and webhooks' secrets that are kept beside the keys."""
        for path in (self.folder / board).rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                if not (copy := other.folder / path.relative_to(self.folder)).exists():
                    _create(copy, path.read_bytes())

    def discard(self, board: str) -> None:
        """Delete the keys of a board that never came to be."""
        import shutil

        shutil.rmtree(self.folder / board, ignore_errors=True)

    def _path(self, board: str, agent: str) -> Path:
        legible = re.sub(r"[^A-Za-z0-9]+", "_", agent)[:40]
        return self.folder / board / f"{legible}-{sha256(agent.encode()).hexdigest()[:16]}.key"


def _create(path: Path, data: bytes) -> None:
    """Write the file whole, durably and for its owner alone, unless someone else has by now."""
    import tempfile

    missing = [folder for folder in path.parents[:3] if not folder.exists()]
    for folder in reversed(missing):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        disk.sync(folder.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(data)
        draft.flush()
        disk.flush(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    disk.sync(path.parent)
