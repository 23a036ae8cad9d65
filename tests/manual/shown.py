"""Whether output is what a page shows, and which real ids stand for the page's."""

import re

_ID = r"\b(?=[a-f]*\d)[0-9a-f]{6,}\b"
_TIME = r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?Z)?"
_VARIES = re.compile(rf"( ?\.\.\. ?|{_TIME}|{_ID})")


class Ids:
    def __init__(self):
        self._real = {}

    def in_command(self, code):
        """The command, with any id that earlier output showed replaced by the real one."""
        return re.sub(_ID, lambda shown: self._known(shown[0]) or shown[0], code)

    def match(self, shown, printed):
        """Spacing and times may differ, `...` is anything, and an id must be used consistently."""
        pattern, ids = "", []
        for index, part in enumerate(_VARIES.split(_tidied(shown))):
            if index % 2 == 0:
                pattern += re.escape(part)
            elif "..." in part:
                pattern += ".*?"
            elif re.fullmatch(_TIME, part):
                pattern += _TIME
            else:
                pattern += f"([0-9a-f]{{{len(part)}}})"
                ids.append(part)
        if not (found := re.fullmatch(pattern, _tidied(printed))):
            return False
        return all(self._learn(*pair) for pair in zip(ids, found.groups(), strict=True))

    def _learn(self, shown, real):
        known = self._known(shown) or real
        self._real[shown] = real
        return real.startswith(known)

    def _known(self, shown):
        for earlier, real in self._real.items():
            if earlier.startswith(shown) or shown.startswith(earlier):
                return real[: len(shown)]
        return None


def _tidied(text):
    """A table's rule and padding follow its widest cell, which may be a path or a port."""
    return " ".join(re.sub("─+", "─", text).split())
