"""Filtering events by a phrase in their content."""

import json
from collections.abc import Iterator, Sequence

import msgspec

from blackboard.kernel.model.phrases import Phrase
from blackboard.log.contents import SALT

from .view import View

_BYTES_AT_ONCE = 8 * 2**20
_CONTENTS = """SELECT length(content), j.key, position, content
    FROM json_each(?) j CROSS JOIN events ON position = j.value
    WHERE readable AND content NOT NULL"""


def saying(view: View, phrase: Phrase, positions: Sequence[int]) -> Iterator[int]:
    """The positions whose events fit the phrase, in the order given."""
    while rows := view.query(_CONTENTS, [json.dumps(positions)], _BYTES_AT_ONCE):
        for _, position, stored in rows:
            content = msgspec.json.decode(stored)
            content.pop(SALT, None)
            if phrase.fits(content):
                yield position
        positions = positions[rows[-1][0] + 1 :]
