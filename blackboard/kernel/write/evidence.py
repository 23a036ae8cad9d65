"""Looking up evidence in the caller's checkout. Rules do no I/O, so verbs do this first."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from pathlib import Path

from blackboard.common import setting
from blackboard.common.checkout import ask_git, working_folder, worktree
from blackboard.common.delivery import caution, preparing
from blackboard.common.errors import BlackboardError, NotFound
from blackboard.kernel.model.evidence import LINES, outside_kind, unknown
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.values import without_secrets

from .session import Session

_HEX = re.compile(r"[0-9a-fA-F]+")
_SHORTEST_HASH_CHARS = 7
_SUFFIXES = """py pyi js jsx ts tsx go rs java kt rb php c h cc cpp cs swift sh sql html css md rst
    txt json jsonl yaml yml toml ini cfg xml csv lock pdf png jpg svg"""
_PLAINLY_A_PATH = re.compile(
    r"(\.{0,2}/|[A-Z]:\\).*|.*/.*/.*"
    rf"|.*(/|[/\\].*\.\w+|\.({'|'.join(_SUFFIXES.split())})|{LINES.pattern})",
    re.IGNORECASE,
)
Found = Mapping[str, tuple[str, list[str]]]
"""What each ref is in the caller's checkout, and the cautions that go with it."""
_told = ContextVar[Found | None]("evidence", default=None)


def told(found: Found) -> AbstractContextManager[None]:
    """Say what a caller on another host has found with `looked_up`."""
    return setting(_told, found)


def looked_up(refs: Sequence[str]) -> Found:
    """Look up evidence on a thin client, to send with a call. A ref that fails is left out."""
    found = {}
    for ref in refs:
        with preparing() as delivery, suppress(BlackboardError):
            found[ref] = _located(None, ref), delivery.cautions
    return found


def located(session: Session, refs: Sequence[object]) -> list[str]:
    """Give commits their whole hashes, and make paths relative to the top of the worktree."""
    return [_located(session, str(ref)) for ref in refs or ()]


def _located(session: Session | None, ref: str) -> str:
    if outside_kind(ref) == "url":
        return without_secrets(ref)
    if ref == "HEAD" or ref.startswith("commit:"):
        return _afar(ref) or _commit(ref.removeprefix("commit:").strip()) or ref
    if not _HEX.fullmatch(ref):
        return _afar(ref) or _path(ref)
    if outside_kind(ref.lower()):
        return ref.lower()
    if len(ref) < _SHORTEST_HASH_CHARS:
        return ref
    if session:
        with suppress(NotFound):
            session.view().resolve(ref)
            return ref
    return _afar(ref) or _commit(ref) or ref


def _afar(ref: str) -> str | None:
    """What a caller on another host has found for this ref, if anything."""
    found, cautions = (_told.get() or {}).get(ref, (None, []))
    for text in cautions:
        caution(text)
    return found


def _commit(name: str) -> str | None:
    root = worktree(working_folder())
    return (
        ask_git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if root
        else None
    )


def _path(ref: str) -> str:
    folder = working_folder()
    if folder is None:
        return _unseen(ref)
    root, file = worktree(folder) or folder, LINES.sub("", ref)
    places = (Path(os.path.normpath(base / file)) for base in (folder, root))
    found = next(filter(os.path.lexists, places), None) if file else None
    if found is None:
        if outside_kind(_unseen(ref)) == "path":
            caution(f"The evidence {quoted(ref)} is taken as a path, but there is no such file.")
        return ref
    path = (found.relative_to(root) if found.is_relative_to(root) else found).as_posix()
    path += ref.removeprefix(file)
    return path if outside_kind(path) == "path" else f"./{path}"


def _unseen(ref: str) -> str:
    """Refuse what only resembles a path, such as the topic db.pool, or n/a."""
    if outside_kind(ref) == "path" and not _PLAINLY_A_PATH.fullmatch(ref):
        raise unknown(ref)
    return ref
