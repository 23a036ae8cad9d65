"""A rule file's Markdown as blocks, each spelled one way however it was wrapped or bulleted."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from blackboard.common.errors import Invalid
from blackboard.features.mirror.model.document import flat
from blackboard.kernel.model.secrets import REDACTED

from .items import MARKUP, PASSED_OVER, Fate

MAX_NESTING = 30
TITLE, PROSE, ITEM, EXHIBIT, DIVIDER = "title", "prose", "item", "exhibit", "divider"
"""An exhibit is a code block or a table."""
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 2 * MAX_NESTING + 4})
_PARSER.enable("table").disable(["reference", "inline", "text_join"])
_OURS = re.compile(r"\s*<!-- blackboard:(begin|end) -->\s*")
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s")
_TYPED_BULLET = re.compile(r"^(\s*)[•◦▪‣●–]\s")
_TAG = re.compile(r"</?[A-Za-z][\w -]*>\s*")
_CONFLICT = re.compile(r"(?:<{7}|>{7})(?: |$)")
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z ]*PRIVATE KEY")
_UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_WRAP_IN_UNSPACED = re.compile(rf"(?<={_UNSPACED})\n *(?={_UNSPACED})")
_LABEL = re.compile(r".*[:：][*_]*|\*\*[^*]+\*\*|__[^_]+__")
TABLE_RULE = re.compile(r"\s*\|?(?: ?:?-+:? ?\|)+(?: ?:?-+:?)?")


class Block(NamedTuple):
    kind: str
    text: str
    lines: list[int]
    level: int = 0
    """A heading's level, from 1 to 6."""
    number: str = ""
    """The number of an item in a numbered list, such as "2. "."""


def is_label(text: str) -> bool:
    """Whether the text is one line that ends in a colon, or is all in bold."""
    return "\n" not in text and _LABEL.fullmatch(text) is not None


def read(lines: Sequence[str]) -> tuple[list[Block], dict[int, Fate]]:
    """The blocks, and the fates of the lines that were passed over. Lines count from 1."""
    passed: dict[int, Fate] = {}
    numbered = list(_tidied(textwrap.dedent("\n".join(lines)).split("\n"), passed))
    source = [text for _, text in numbered]
    tokens = _PARSER.parse("\n".join(source))
    for token in tokens:
        if token.level > 2 * MAX_NESTING + 1 and token.map:
            raise Invalid(
                f"Line {numbered[token.map[0]][0]}: it is nested over {MAX_NESTING} deep.",
                "Flatten the list.",
            )
    blocks = []
    for top in SyntaxTreeNode(tokens).children:
        for node in top.children if top.type.endswith("_list") else [top]:
            own = [n for n, text in numbered[slice(*node.map or (0, 0))] if text.strip()]
            text = _spelled(node, source)
            if node.type == "hr" or not text or (text[:2] == "</" and _TAG.fullmatch(text)):
                passed |= dict.fromkeys(own, MARKUP)
                if node.type != "list_item":
                    blocks.append(Block(DIVIDER, "", []))
            elif node.type == "heading":
                blocks.append(Block(TITLE, text, own, int(node.tag[1])))
            elif node.type == "list_item":
                blocks.append(Block(ITEM, text, own, number=_number(node)))
            else:
                is_prose = node.type in ("paragraph", "blockquote")
                blocks.append(Block(PROSE if is_prose else EXHIBIT, text, own))
    return blocks, passed


def _tidied(lines: list[str], passed: dict[int, Fate]) -> Iterator[tuple[int, str]]:
    """Each line with its number. Comments are dropped, and blank lines added for the parser."""
    code = {
        at
        for token in _PARSER.parse("\n".join(lines))
        if token.type == "fence" and token.map
        for at in range(*token.map)
    }
    _mask_keys(lines)
    _drop_comments(lines, code, passed)
    lines = [
        line if at in code else _TYPED_BULLET.sub(r"\1- ", line.replace("\xa0", " "))
        for at, line in enumerate(lines)
    ]
    in_list = False
    for at, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        if at + 1 in passed:
            continue
        if at in code:
            yield at + 1, line
            continue
        if _CONFLICT.match(line):
            raise Invalid(f"Line {at + 1}: it is git's conflict marker.", "Resolve the conflict.")
        is_tag = _TAG.fullmatch(line) is not None
        if is_tag or (in_list and _begins_anew(line, below)):
            in_list = False
            yield at + 1, ""
        in_list = bool(line.strip()) and (in_list or _MARKER.match(line) is not None)
        yield at + 1, line
        if is_tag:
            yield at + 1, ""


def _begins_anew(line: str, below: str) -> bool:
    """Whether a line directly below a list starts a table, or leads in to another list.

    Markdown would join such a line to the item above, and so mix up the two lists.
    """
    if not line[:1].strip() or _MARKER.match(line):
        return False
    if "|" in line and TABLE_RULE.fullmatch(below):
        return True
    is_title = line[0].isupper() and len(line.split()) <= 6 and line.rstrip()[-1].isalnum()
    return (is_label(line.strip()) or is_title) and _MARKER.match(below) is not None


def _mask_keys(lines: list[str]) -> None:
    """Mask private keys. One can span several blocks, and `scrub` sees one block at a time."""
    start = None
    for at, line in enumerate(lines):
        if edge := _KEY_EDGE.search(line):
            if edge[1] == "END" and start is not None:
                lines[start + 1 : at] = [
                    re.sub(r"\S.*", REDACTED, each) for each in lines[start + 1 : at]
                ]
            start = at if edge[1] == "BEGIN" else None


def _drop_comments(lines: list[str], code: set[int], passed: dict[int, Fate]) -> None:
    """Pass over comments, which hosts hide from agents. An unclosed comment stays as text."""
    ours = comment = None
    for at, line in enumerate(lines):
        if at in code and comment is None:
            continue
        if mark := _OURS.fullmatch(line):
            if mark[1] == "end" and ours is not None:
                fate = Fate(PASSED_OVER, "the guidance that `blackboard setup` wrote")
                passed |= dict.fromkeys(range(ours + 1, at + 2), fate)
                ours = None
                continue
            ours = at if mark[1] == "begin" else None
        if comment is None and line.lstrip().startswith("<!--"):
            comment = at
        if comment is not None and "-->" in line:
            if not line.partition("-->")[2].strip():
                passed |= dict.fromkeys(range(comment + 1, at + 2), Fate(PASSED_OVER, "a comment"))
            comment = None


def _number(item: SyntaxTreeNode) -> str:
    return f"{item.info}. " if item.info else ""


def _spelled(node: SyntaxTreeNode, source: list[str]) -> str:
    """A block's text, with wrapped lines joined and one style of bullet."""
    match node.type:
        case "inline":
            return flat(_WRAP_IN_UNSPACED.sub("", node.content))
        case "fence" | "code_block":
            fence = node.markup or "```"
            return f"{fence}{node.info.strip()}\n{node.content.rstrip()}\n{fence}"
        case "table":
            rows = source[slice(*node.map or (0, 0))]
            return "\n".join(re.sub(r"-{4,}", "---", flat(row)) for row in rows)
        case "bullet_list" | "ordered_list":
            return "\n".join(
                (_number(item) or "- ") + _spelled(item, source).replace("\n", "\n  ")
                for item in node.children
            )
    return "\n".join(filter(None, (_spelled(child, source) for child in node.children)))
