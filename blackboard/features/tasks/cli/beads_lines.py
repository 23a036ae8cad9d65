"""The lines of a beads export, as `bd`, its ports and agents who edit the file write them."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from blackboard.features.tasks.model.imports import DELETED
from blackboard.interfaces.files.cells import CONVERTERS, keyword
from blackboard.interfaces.files.dates import Dates
from blackboard.interfaces.files.json_text import decode_whole
from blackboard.interfaces.files.problems import at_line, shown
from blackboard.kernel.model.values import MAX_LIST_ITEMS, Name, Names, Prose, Text, plain_json

NORMAL_PRIORITY = 2
EXPORT_HINT = "Give the JSON Lines file that `bd export` writes, with an issue on each line."
_LEVELS = {"critical": 0, "high": 1, "medium": 2, "normal": 2, "low": 3, "backlog": 4}
_TIMES = ("defer_until", "due_at")


def _trimmed(value: object) -> object:
    return str(value).strip() if type(value) in (str, int) else value


def _keyword(value: object) -> object:
    return keyword(value).lower() if isinstance(value, str) else value


def _link_type(value: object) -> object:
    return keyword(value).lower().replace("_", "-") if isinstance(value, str) else value


def _level(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _LEVELS.get(word := keyword(value).lower(), word.lstrip("p"))


def _lines(value: object) -> object:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)
    return value


def _options(value: object) -> object:
    """A link's metadata, which beads writes as JSON inside a string."""
    found = decode_whole(value) if isinstance(value, str) and value.startswith("{") else value
    return found if isinstance(found, dict) else {}


def _given(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items() if value not in (None, "")}


_Prose = Annotated[Prose, BeforeValidator(_lines)]


class Dependency(BaseModel):
    # A mistyped command can leave any text here. That makes a dangling link, not a faulty line.
    depends_on_id: Annotated[Prose, BeforeValidator(_trimmed)] = Field(
        validation_alias=AliasChoices("depends_on_id", "depends_on", "id")
    )
    type: Annotated[Name, BeforeValidator(_link_type)] = Field(
        "blocks", validation_alias=AliasChoices("type", "dependency_type", "dep_type")
    )
    metadata: Annotated[dict[str, Any], BeforeValidator(_options)] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: object) -> object:
        return _given(value) if isinstance(value, dict) else {"depends_on_id": value}


class _Comment(BaseModel):
    author: Prose = ""
    text: Prose = Field("", validation_alias=AliasChoices("text", "body", "content"))
    created_at: Any = None

    def time(self) -> datetime | None:
        return _time_if_clear(self.created_at)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return _given(value) if isinstance(value, dict) else {"text": value}


class Issue(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: Annotated[Name, BeforeValidator(_trimmed)]
    title: Text
    description: _Prose = ""
    acceptance_criteria: _Prose = ""
    design: _Prose = ""
    notes: _Prose = ""
    close_reason: Prose = ""
    status: Annotated[Name, BeforeValidator(_keyword)] = "open"
    priority: Annotated[int, Field(ge=0, le=4), BeforeValidator(_level)] = NORMAL_PRIORITY
    labels: Annotated[Names, BeforeValidator(CONVERTERS["tags"])] = ()
    dependencies: list[Dependency] = Field(default_factory=list)
    comments: list[_Comment] = Field(default_factory=list, max_length=MAX_LIST_ITEMS)

    def time(self, name: str) -> datetime | None:
        """The time in one of the other fields, if it holds one."""
        return _time_if_clear((self.model_extra or {}).get(name))


class Memory(BaseModel):
    key: Prose = ""
    value: Text = Field(validation_alias=AliasChoices("value", "content", "text"))


def parsed(line: int, record: dict[str, Any]) -> Issue | Memory | None:
    """A line's issue or memory. Any other kind of line, such as a header, gives None."""
    try:
        given = _given(plain_json(record))
    except ValueError as error:
        raise at_line(line, f"the JSON {error}.", EXPORT_HINT) from error
    kind = _keyword(given.pop("_type", "header" if "_schema" in given else "issue"))
    if _keyword(given.get("status")) == DELETED:
        given.setdefault("title", "deleted")
    if isinstance(labels := given.get("labels"), list):
        given["labels"] = [each for each in labels if _trimmed(each)]
    for name in _TIMES:
        try:
            _time(given.get(name))
        except ValueError as error:
            raise at_line(line, f"{shown(given[name])} in `{name}` {error}.") from error
    try:
        if kind == "memory":
            return Memory.model_validate(given)
        return Issue.model_validate(given) if kind == "issue" else None
    except ValidationError as error:
        first = error.errors()[0]
        field, fault = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        fault = "is missing" if first["type"] == "missing" else fault.removeprefix("Input ")
        raise at_line(line, f"`{field}` {fault}.", EXPORT_HINT) from None


def _time(cell: object) -> datetime | None:
    return None if cell is None else Dates(None, lambda: [(0, cell)]).read(cell)


def _time_if_clear(cell: object) -> datetime | None:
    try:
        return _time(cell)
    except ValueError:
        return None
