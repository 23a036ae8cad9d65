"""Converting cells to values. The message of a `ValueError` completes the sentence "This cell ...".

Only the spelling is checked here. The verb checks whether the value is allowed.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from typing import Any

from blackboard.kernel.model.values import MAX_LIST_ITEMS

from .json_text import decode_whole

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d{0,40}|[.,]\d+)(?:[eE][+-]?\d{1,2})?)\s*(%?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS_GAP = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\w))")
_LIST_ITEM = re.compile(r"[^,;|\s][^,;|\n]*")
_NO_VALUE = frozenset({"-", "#n/a", "n/a", "na", "nan", "nat", "none", "null", "\\n"})


def keyword(cell: str) -> str:
    """A cell such as a status, without full-width letters, odd spaces or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", cell).split()).removesuffix(".")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_placeholder(text: str) -> bool:
    """Whether this is how exports spell a missing number or time."""
    return text.lower() in _NO_VALUE


def _text(cell: Any) -> Any:
    if type(cell) is float and not math.isfinite(cell):
        raise ValueError("holds NaN, or a number too large for a float")
    return str(cell) if type(cell) in (int, float) else cell


def _name(cell: Any) -> Any:
    return _text(_value(cell))


def _value(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


def _plain_digits(cell: str) -> str:
    return _THOUSANDS_GAP.sub("", unicodedata.normalize("NFKC", cell).strip())


def _number(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if is_placeholder(text := _plain_digits(cell)):
        return None
    if not (match := _NUMBER.fullmatch(text)):
        raise ValueError("is not a number such as 0.7 or 70%")
    digits = match[1].replace(",", ".")
    return float(Decimal(digits) / 100) if match[2] else float(digits)


def _duration(cell: Any) -> Any:
    """Seconds as a number; a spelling such as "90s" is left for the verb to read."""
    if not isinstance(cell, str):
        return cell
    if _GROUPED.fullmatch(text := _plain_digits(cell)):
        raise ValueError("could hold thousands or a fraction; write it as 1500 or as 1.5")
    is_number = _NUMBER.fullmatch(text) and not text.endswith("%")
    return _number(text) if is_number or is_placeholder(text) else text


def _list(cell: Any) -> Any:
    if not isinstance(cell, str):
        return [_text(part) for part in (cell if isinstance(cell, list) else [cell])]
    text = cell.strip()
    if not (text.startswith("[") and text.endswith("]")):
        parts = [
            found[0].strip() for found in islice(_LIST_ITEM.finditer(text), MAX_LIST_ITEMS + 1)
        ]
        if len(parts) > MAX_LIST_ITEMS:
            raise ValueError(f"has more items than the limit of {MAX_LIST_ITEMS:,}")
        return parts
    try:
        # Data frames write a list the way Python prints it.
        return _list(decode_whole(text if '"' in text else text.replace("'", '"')))
    except ValueError as error:
        raise ValueError('is not a list such as ["a", "b"] or a; b') from error


def _relations(cell: Any) -> Any:
    """Accepts "a needs b; b needs c", [["a", "needs", "b"]], or just ["a", "needs", "b"]."""
    found = _list(cell)
    words = all(isinstance(part, str) and len(part.split()) < 3 for part in found)
    return [found] if words and len(found) == 3 else found


def _data(cell: Any) -> Any:
    """A JSON object is merged into `data`. Any other cell is kept there under the key "data"."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        try:
            return decode_whole(cell.strip())
        except ValueError as error:
            raise ValueError(f"is not a usable JSON object ({error})") from error
    return cell if isinstance(cell, dict) else {"data": cell}


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "topic": _name,
    "text": _text,
    "confidence": _number,
    "about": _name,
    "value": _value,
    "tags": _list,
    "data": _data,
    "source": _name,
    "thread": _name,
    "valid_for": _duration,
    "entities": _list,
    "relations": _relations,
    "supports": _list,
    "contradicts": _list,
    "supersedes": _list,
}
