"""A verb's parameter as an argument or a flag. The verb checks values; this only reads them."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from os import PathLike
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import click
from pydantic import BaseModel, PlainValidator
from pydantic_core import PydanticUndefined

from blackboard.kernel.model import values

from .inputs import read_json, read_text, typed
from .options import completing

DEFAULT_LIMIT = 50
_STOCK_HELP = {
    "limit": "The most to list.",
    "cursor": "Go on from where an earlier page ended.",
    "idempotency_key": "Makes a retry safe: a repeat with this key gives the first result.",
}


class Form(NamedTuple):
    """How a type is spelled on a command line."""

    kind: Literal["word", "path", "text", "json", "any", "switch", "python"] = "word"
    metavar: str = "TEXT"
    repeated: bool = False


_NAMED_FORMS: list[tuple[object, Form]] = [
    (values.Text, Form("text")),
    (values.Prose, Form("text")),
    (values.Texts, Form("text", repeated=True)),
    (values.Name, Form(metavar="NAME")),
    (values.Names, Form(metavar="NAME", repeated=True)),
    (values.Pattern, Form(metavar="PATTERN")),
    (values.Patterns, Form(metavar="PATTERN", repeated=True)),
    (values.Ref, Form(metavar="ID")),
    (values.Refs, Form(metavar="ID", repeated=True)),
    (values.Duration, Form(metavar="DURATION")),
    (values.Time, Form(metavar="TIME")),
    (values.Since, Form(metavar="WHEN")),
    (values.Until, Form(metavar="WHEN")),
    (values.Moment, Form(metavar="WHEN")),
    (values.When, Form(metavar="WHEN")),
    (Any, Form("any", "JSON")),
    (bool, Form("switch")),
    (int, Form(metavar="N")),
    (float, Form(metavar="NUMBER")),
]


def form_of(hint: Any) -> Form:
    for known, form in _NAMED_FORMS:
        if hint == known:
            return form
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        wires = [each.json_schema_input_type for each in inner if isinstance(each, PlainValidator)]
        return form_of(wires[-1] if wires and wires[-1] is not PydanticUndefined else inner[0])
    if origin in (Union, UnionType):
        forms = [form_of(each) for each in inner if each is not NoneType]
        spellable = [form for form in forms if form.kind != "python"] or forms
        return max(spellable, key=lambda form: (form.repeated, form.kind == "path"))
    if origin is Literal:
        return Form(metavar="|".join(map(str, inner)))
    if isinstance(origin, type) and issubclass(origin, PathLike):
        return Form("path", "PATH")
    if origin is Callable:
        return Form("python")
    if isinstance(origin, type) and issubclass(origin, Mapping | BaseModel):
        return Form("json", "JSON")
    if origin is Iterable or (inner and issubclass(origin, Collection)):
        return form_of(inner[0])._replace(repeated=True)
    return Form()


class Parameter(NamedTuple):
    declared: inspect.Parameter
    form: Form

    @property
    def required(self) -> bool:
        return self.declared.default is self.declared.empty

    def for_click(self, help: str | None) -> click.Parameter:
        name, form, default = self.declared.name, self.form, self.declared.default
        if self.declared.kind is not self.declared.KEYWORD_ONLY:
            count = -1 if form.repeated else 1
            words = completing(form.metavar)
            return click.Argument([name], type=words, required=self.required, nargs=count)
        flag = name.rstrip("_").replace("_", "-")
        said = [help or _STOCK_HELP.get(name, "")]
        if form.kind == "switch":
            spelled = f"--{flag}" if default is False else f"--{flag}/--no-{flag}"
            return click.Option([spelled, name], is_flag=True, default=None, help=said[0])
        if form.repeated:
            said.append("Repeatable.")
        elif isinstance(default := self._default or default, int | float | str) and default:
            said.append(f"Default: {default}.")
        return click.Option(
            [f"--{flag}", name],
            metavar=form.metavar,
            multiple=form.repeated,
            required=self.required,
            help=" ".join(said).strip(),
        )

    def read(self, given: Any) -> dict[str, Any]:
        """The verb's keyword argument, or an empty dict if the verb's default should apply."""
        name = self.declared.name
        if given is None or given == ():
            return {name: self._default} if self._default else {}
        return {name: list(map(self._value, given)) if self.form.repeated else self._value(given)}

    @property
    def _default(self) -> int | None:
        """A command lists one page by default, where the Python verb would list everything."""
        unlimited = self.declared.name == "limit" and self.declared.default is None
        return DEFAULT_LIMIT if unlimited else None

    def _value(self, word: Any) -> Any:
        match self.form.kind:
            case "json" | "any":
                return read_json(word, self.declared.name, or_text=self.form.kind == "any")
            case "text":
                return read_text(word)
            case "word":
                return typed(word)
        return word
