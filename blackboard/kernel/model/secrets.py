"""Taking secrets out of captured text.

A secret is known by its form or by the name beside it, never by looking random, so commit hashes,
UUIDs and paths survive. Scrubbing twice changes nothing more, and takes time linear in the text.
"""

import re
from typing import Any

from blackboard.common.caching import regex

REDACTED = "[redacted]"
MAX_DEPTH = 100
"""How deep `scrub_json` looks. What lies deeper is redacted whole."""

_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secret|token|credentials?"
    r"|(?:api|access|account|secret|private|signing|encryption|master)[_-]?key|secret_key_base)"
)
_HEADER = r"(?:authorization|cookie)"
_VALUE = r"""\\"[^"\n]{1,4096}\\"|"(?:[^"\\\n]|\\.){1,4096}"|'[^'\n]{1,4096}'|["']?[^\s"'&]+"""
_SECRET_KEY = regex(rf"(?:{_NAME}|{_HEADER})$", re.I)
_KEY_BLOCK = regex(
    r"-----BEGIN [A-Z ]{0,30}(?:PRIVATE KEY|NKEY SEED)[A-Z ]{0,10}-----"
    r".*?(?:-----END [A-Z ]{1,60}-----|\Z)",
    re.S,
)
_TOKEN = regex(
    r"(?:(?<![\w-])|(?<=\\[nt])|(?<=[\d\[]m))(?:"
    r"(?:gh[pousr]|github_pat|[sr]k_live|[sr]k_test|whsec)_\w{16,}"
    r"|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}"
    r"|(?:sk|glpat|xox[a-z]|xapp)-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}"
    r"|(?:AIza|ya29\.|pypi-Ag)[\w-]{30,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|S[UAO][A-Z2-7]{56}\b"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r")",
    re.A,
)
_AFTER_A_LEAD = [
    regex(pattern, re.I)
    for pattern in (
        r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)",
        r"(\bnats://)[^\s/:@]{1,1024}(?=@)",
        r"(hooks\.slack\.com/services/)[\w/]+",
        rf"""({_HEADER}\\?["']?[ \t]?[:=][ \t]?\\?["']?)[^\s"'\\][^\n"'\\]*""",
        r"(\bbearer )[\w.~+/=-]{16,}",
        r"(\bcurl\b[^\n]{0,300}? (?:-u|--user)[ =]?[\"']?[^\s:]{1,256}:)[^\s\"']+",
        r"(\bmysql\w{0,8} [^\n]{0,300}?(?<= )(?-i:-p))\S+",
    )
]
_NAMED = regex(
    rf"""({_NAME}\\?["']?[ \t]{{0,8}}(?:=>|:=|=(?!=)|:(?!:))[ \t]{{0,8}}"""
    rf"|--[a-z-]{{0,30}}{_NAME} (?!-))({_VALUE})",
    re.I,
)
_HARMLESS = regex(
    r"(?:none|null|true|false|undefined|str|string|int|\[redacted\]|\$\{?[a-z_]+\}?|\W)[,;)}]*",
    re.I,
)
_SENTENCE = regex(
    r"(?:must|should|shall|can(?:not)?|may|needs?|has|is|are|will|do|never|always|only|not|use|see"
    r"|ask|at|in|an?|the|min(?:imum)?|max(?:imum)?|required?|requires|stored|expires) \w",
    re.I,
)
"""How a sentence goes on after a colon, as in "Password: must be 12 characters"."""


def scrub(text: str) -> str:
    """The text with its keys, tokens and passwords each replaced by `[redacted]`."""
    text = _TOKEN.sub(REDACTED, _KEY_BLOCK.sub(REDACTED, text))
    for pattern in _AFTER_A_LEAD:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return _NAMED.sub(_without_value, text)


def scrub_json(value: Any) -> Any:
    """A JSON value of the same shape, without the secrets in its texts or under telling keys."""
    return _scrubbed(value, MAX_DEPTH, secret=False)


def _without_value(found: re.Match[str]) -> str:
    lead, value = found.groups()
    bare = value.strip("\\\"'")
    # A short number that is called a token is a claim's token or a count, and no secret.
    counter = bare.rstrip(",;.)}").isdigit() and len(bare) < 10 and "token" in lead.lower()
    is_prose = lead.endswith(": ") and _SENTENCE.match(found.string, found.start(2))
    if not bare or counter or is_prose or _HARMLESS.fullmatch(bare):
        return found[0]
    return lead + value.replace(bare, REDACTED, 1)


def _scrubbed(value: Any, depth: int, *, secret: bool) -> Any:
    if isinstance(value, str):
        return REDACTED if secret and value else scrub(value)
    if not isinstance(value, dict | list | tuple):
        return value
    if not depth:
        return REDACTED
    if not isinstance(value, dict):
        return [_scrubbed(item, depth - 1, secret=secret) for item in value]
    return {
        scrub(str(key)): _scrubbed(
            item, depth - 1, secret=secret or bool(_SECRET_KEY.search(str(key)))
        )
        for key, item in value.items()
    }
