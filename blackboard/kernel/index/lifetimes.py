"""SQL for the versions that were valid at a past position, without reading all that came later.

If such a version lasted fewer than `BRIEF` positions, it ended within `BRIEF` of that position, so
a short range of the ordinary index holds it. Longer-lived versions are also indexed by the number
of digits in their lifetime. One with four digits ended within 10,000 positions, one with five
within 100,000, and so on, so each number of digits needs only one range too.

In each function, `filed` is a test of `kind` and `slot`, and `at` is SQL for the position.
"""

from .tables import BRIEF, IS_LONG, LIFETIME_DIGITS, OPEN

_LIMITS = ", ".join(f"({digits}, {10**digits})" for digits in range(len(str(BRIEF)), 14))
_IF_PAST = "(SELECT 1 FROM events WHERE position = {} + 1)"


def valid(filed: str, at: str, index: str = "versions_by_slot") -> str:
    """A test for the versions that were valid at the position."""
    ends = f"SELECT {OPEN} UNION ALL {_ends(filed, at, index)}"
    return f"{filed} AND valid_from <= {at} AND valid_to IN ({ends})"


def since_replaced(filed: str, at: str, index: str = "versions_by_slot") -> str:
    """A FROM and a WHERE for the versions that were valid then, and have been replaced since.

    If the position is the present, this costs one look-up.
    """
    return f"""FROM {_IF_PAST.format(at)} CROSS JOIN versions INDEXED BY {index}
        WHERE {filed} AND valid_from <= {at} AND valid_to IN ({_ends(filed, at, index)})"""


def _ends(filed: str, at: str, index: str) -> str:
    later = f"{filed} AND valid_from <= {at} AND valid_to > {at} AND valid_to < {at}"
    return f"""SELECT valid_to FROM versions INDEXED BY {index} WHERE {later} + {BRIEF}
        UNION ALL SELECT valid_to FROM {_IF_PAST.format(at)} CROSS JOIN (VALUES {_LIMITS})
        CROSS JOIN versions INDEXED BY long_{index}
        WHERE {IS_LONG} AND {LIFETIME_DIGITS} = column1 AND {later} + column2"""
