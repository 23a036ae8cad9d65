"""Values as text that is safe to print. Control characters are escaped, so that what an agent
wrote cannot move the cursor or send commands to the terminal.
"""

import json
import re
from datetime import datetime

SHORT_ID_CHARS = 8
ACTIVE = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
"""Characters beyond ASCII's controls that break lines, reorder text or start escapes."""
_IN_BLOCK = rf"[\x00-\x08\x0b-\x1f{ACTIVE}]"
_IN_LINE = rf"[\x00-\x1f{ACTIVE}]"


def harmless(text: str) -> str:
    """The text with every control character escaped, except line feeds and tabs."""
    return _escaped(_IN_BLOCK, text)


def one_line(value: object) -> str:
    return _escaped(_IN_LINE, as_text(value))


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    return str(value)


def _escaped(pattern: str, text: str) -> str:
    if text.isprintable():  # most text is, and the patterns are slow to compile
        return text
    return re.sub(pattern, lambda found: found[0].encode("unicode_escape").decode(), text)
