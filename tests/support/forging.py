"""Commits made by hand and put straight on the log, as another program might."""

import os

from blackboard.log import frames
from blackboard.log.contents import encode_content
from blackboard.log.frames import Envelope, Heading


def log_of(board):
    return board._session.replica.log


def event(type="observation.recorded", topic="forged", *, version=1, content=None, **facts):
    if type == "observation.recorded":
        facts, content = {"confidence": 0.5, **facts}, content or {"text": "forged"}
    stored, digest = encode_content(content, os.urandom(16).hex()) if content else (None, None)
    return Heading(os.urandom(10).hex(), type, version, topic, facts, digest), stored


def commit(board, /, *events, author=None, signer=None, **fields):
    id, author = board.status().id, author or board.agent
    signer = signer or board._session.writer.keyring.signer(id, author)
    fields = {"board": id, "idempotency_key": os.urandom(8).hex(), **fields}
    headings = [heading for heading, _ in events]
    envelope = Envelope(format=1, author=author, key=signer.public_key, events=headings, **fields)
    return frames.sign_commit(envelope, [stored for _, stored in events if stored], signer)


def append(board, *events, **options):
    """Put a commit on the log, and say whether the fold took it."""
    before = board.head()
    log_of(board).append(commit(board, *events, **options).encode())
    return board.head() > before


def head_of(board, stream):
    board.head()
    replica = board._session.replica
    return replica.fold.judge.stream(replica.progress, stream)[0]
