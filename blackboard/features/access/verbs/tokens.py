"""Bearer tokens for the HTTP service.

Each is a file beside this host's keys, named for the hash of its secret. Revoking deletes the file.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING

from pydantic import Field, ValidationError

from blackboard.common.errors import NotFound, Unavailable
from blackboard.kernel.model.frozen import Frozen
from blackboard.log import disk

if TYPE_CHECKING:
    from blackboard.board import Board

_ID_CHARS = 12


class Token(Frozen):
    """What a bearer may do."""

    id: str = Field(description="The start of its hash, by which it is revoked")
    agent: str = Field(description="The agent that it acts as")
    agents: list[str] = Field(
        default_factory=list, description="If it names several, all those that it may act as"
    )
    read_only: bool = Field(description="Whether it may only read")
    topics: list[str] = Field(description="Patterns that limit what it reads and writes, if any")
    created_at: datetime = Field(description="When it was made")

    def names(self, agent: str) -> bool:
        return agent == self.agent or agent in self.agents


class Tokens:
    """This host's tokens for one board."""

    def __init__(self, board: "Board") -> None:
        session = board._session
        id = session.replica.progress.board
        self._folder = session.writer.keyring.folder / id / "tokens"
        self._unstored: dict[str, Token] = {}

    def add(
        self, agent: str, *others: str, read_only: bool, topics: list[str], stored: bool = True
    ) -> tuple[str, Token]:
        """Make a token. Its secret is returned once, and cannot be recovered.

        A token that is not `stored` lasts only as long as this object.
        """
        secret = f"bb_{secrets.token_hex(24)}"
        hash, now = _hash(secret), datetime.now(UTC)
        agents = list(dict.fromkeys([agent, *others]))
        token = Token(
            id=hash[:_ID_CHARS],
            agent=agent,  # an earlier release ignores `agents`, and allows only this one
            agents=agents if len(agents) > 1 else [],
            read_only=read_only,
            topics=topics,
            created_at=now,
        )
        if not stored:
            self._unstored[hash] = token
            return secret, token
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Another server may be reading the folder, so the file appears whole.
            draft = self._folder.with_name(f"token-{token.id}.new")
            with draft.open("wb") as file:
                file.write(token.model_dump_json().encode())
                file.flush()
                disk.flush(file.fileno())
            draft.replace(self._folder / hash)
            disk.sync(self._folder)
        except OSError as error:
            raise Unavailable(
                f"Cannot keep a token in {self._folder}: {error.strerror}.", "Make it writable."
            ) from error
        return secret, token

    def find(self, secret: str) -> Token | None:
        return self._unstored.get(hash := _hash(secret)) or self._read(hash)

    def validity_check(self, secret: str) -> Callable[[], bool]:
        """A function that says whether the token is still valid, cheap enough for every send."""
        hash = _hash(secret)
        return (lambda: True) if hash in self._unstored else (self._folder / hash).exists

    def all(self) -> list[Token]:
        found = [token for path in self._folder.glob("*") if (token := self._read(path.name))]
        return sorted(found, key=lambda token: token.created_at)

    def revoke(self, id: str) -> Token:
        for path in self._folder.glob("*"):
            if path.name[:_ID_CHARS] == id and (token := self._read(path.name)):
                path.unlink()
                disk.sync(self._folder)  # a power cut must not bring it back
                return token
        raise NotFound(f"No token on this host has the id {id!r}.", "`tokens list` shows them.")

    def _read(self, hash: str) -> Token | None:
        with suppress(OSError, ValidationError):
            return Token.model_validate_json((self._folder / hash).read_bytes())
        return None


def _hash(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
