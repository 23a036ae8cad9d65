"""The public surface as facts, each a line of `owner | part | statement`.

Facts are cut so that whatever a caller would notice takes one away, and a harmless change, such
as one more type that a parameter takes, only adds. Python's are read from the source, so they are
the same on every version of Python and of the libraries beneath.
"""

import ast
import inspect
import re
import tempfile
import tomllib
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import click
import duckdb
import public_api
from support.commands import every_command

import blackboard
from blackboard import BlackboardError, Board, extend
from blackboard.control.budgets import Limits
from blackboard.control.replay.replayer import Period, Replayer
from blackboard.control.runner import Runner
from blackboard.interfaces.http import gate, openapi
from blackboard.interfaces.http.app import Service
from blackboard.interfaces.mcp.tools import tools as served_tools
from blackboard.kernel import installed
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.write.verbs import Verb

ROOT = Path(__file__).parents[2]
REQUIRED, OPTIONAL = "is required", "is optional"
BUILT_BY_CALLERS = {
    "BlackboardError",
    "BlackboardSaver",
    "BlackboardStore",
    "Clock",
    "MemoryAction",
    "Team",
}
BUILT_BY_PLUG_INS = {"Draft": 2, "Feature": 1, "Proposal": 1, "Tool": 3}
"""With how many of their fields may be given by place."""
PROTOCOLS = "aenter aiter anext call enter getitem iter len next"
_LITERAL = re.compile(r"Literal\[(.*?)\]")


def facts():
    with tempfile.TemporaryDirectory() as folder, Board.open(folder, create=True) as board:
        sections = python(), seam(), commands(), http(board), mcp(), sql(board), events(), names()
        return {" | ".join(fact) for section in sections for fact in section}


def need(required):
    return REQUIRED if required else OPTIONAL


def manual():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    return "\n".join(page.read_text("utf-8") for page in pages)


def python():
    listed = {("blackboard", name) for name in blackboard.__all__}
    for module, documented in public_api.OTHER_MODULES.items():
        exported = getattr(import_module(module), "__all__", [])
        listed |= {(module, name) for name in [*documented.split(), *exported]}
    listed |= {*re.findall(r"`(blackboard[\w.]*)\.(\w+)\(", manual())}
    for module, name in listed:
        thing = getattr(import_module(module), name)
        owner = f"python {module}.{name}".replace(f" blackboard.{name}", f" {name}")
        yield (owner,)
        if inspect.isclass(thing):
            yield from kind(owner, thing)
        elif inspect.isfunction(thing):
            yield from function(owner, thing)
    for name, verbs in public_api.groups().items():
        yield from kind(f"python Board.{name}", verbs)
    for verb, caller, options in ("run", Runner, Limits), ("replay", Replayer, Period):
        yield from function(owner := f"python Team.{verb}", caller.__call__)
        yield from function(f"{owner}.aio", caller.aio)
        for name, (annotation, _) in public_api.declared(options).items():
            yield from taken(owner, name, re.sub(r"^NotRequired\[(.*)\]$", r"\1", annotation))
            yield owner, name, need(name in options.__required_keys__)


def seam():
    """Of `blackboard.extend`, only the members that the reference lists."""
    yield ("entry-points " + installed.ENTRY_POINTS,)
    for name in public_api.VALUES.split():
        if hasattr(extend.values, name):
            yield "python blackboard.extend.values", name
    for name, thing, promised in public_api.seam():
        yield (owner := f"python blackboard.extend.{name}",)
        if inspect.isfunction(thing):
            yield from function(owner, thing)
        declared = public_api.declared(thing) if inspect.isclass(thing) else {}
        built = inspect.signature(thing).parameters if name in BUILT_BY_PLUG_INS else {}
        for member in promised:
            if member in built:
                yield from taken(owner, member, declared[member][0])
                yield owner, member, need(built[member].default is inspect.Parameter.empty)
                if (place := list(built).index(member)) < BUILT_BY_PLUG_INS[name]:
                    yield owner, member, f"is argument {place + 1}"
            elif member in declared:
                yield from given(owner, member, declared[member][0])
            elif inspect.isroutine(found := getattr(thing, member)):
                yield from function(f"{owner}.{member}", found)
            else:
                returns = public_api.source(found.fget).returns
                yield from given(owner, member, annotated(returns, found.fget))


def kind(owner, thing):
    yield (owner,)
    for base in thing.__mro__[1:]:
        if public_api.is_exported(base) or base.__name__ in ("BaseModel", "Exception", "tuple"):
            yield owner, f"is a kind of {base.__name__}"
    for name in PROTOCOLS.split():
        if any(f"__{name}__" in vars(each) for each in public_api.ours(thing)):
            yield owner, f"has __{name}__"
    if issubclass(thing, BlackboardError):
        yield owner, f"has the code {thing.code}"
        yield owner, f"has the exit status {thing._exit_status}"
        yield owner, f"has the HTTP status {gate.STATUSES.get(thing.code, 500)}"
        yield owner, f"is {'' if thing.retryable else 'not '}retryable"
    if thing.__name__ in BUILT_BY_CALLERS:
        yield from constructor(owner, thing)
    if "langgraph" in owner:  # their methods are LangGraph's to define
        return
    for place, name in enumerate(getattr(thing, "_fields", ())):
        yield owner, name, f"is item {place}"
    yield from ((owner, name) for name in assigned(thing))
    for name, (annotation, _) in public_api.declared(thing).items():
        yield from given(owner, name, annotation)
    for name, member, is_method in public_api.callables(thing):
        if is_method:
            yield from function(f"{owner}.{name}", member)
        else:
            yield from given(owner, name, annotated(public_api.source(member).returns, member))
        if isinstance(inspect.getattr_static(thing, name), Verb):
            yield f"{owner}.{name}", "has .aio"


def constructor(owner, thing):
    if fields := getattr(thing, "model_fields", None):
        yield from ((owner, name, need(field.is_required())) for name, field in fields.items())
    else:
        yield from function(f"{owner}()", thing.__init__)


def assigned(thing):
    """The public attributes that its methods set."""
    for each in public_api.ours(thing):
        for method in public_api.source(each).body:
            for node in ast.walk(method):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()) if name[0] != "_":
                        yield name


def annotated(node, owner):
    return str(public_api.spelled(node, owner))


def function(owner, thing):
    node = public_api.source(thing)
    yield (owner,)
    if isinstance(node, ast.AsyncFunctionDef):
        yield owner, "is async"
    yield from given(owner, "return", annotated(node.returns, thing))
    listed = node.args
    placed = [a for a in [*listed.posonlyargs, *listed.args] if a.arg not in ("self", "cls")]
    defaults = [None] * (len(placed) - len(listed.defaults)) + listed.defaults + listed.kw_defaults
    for place, argument in enumerate(placed, 1):
        yield owner, argument.arg, f"is argument {place}"
    for argument, default in zip([*placed, *listed.kwonlyargs], defaults, strict=True):
        yield from taken(owner, argument.arg, annotated(argument.annotation, thing))
        value = default and ast.unparse(
            public_api.Plain(public_api.home(thing)).visit(deepcopy(default))
        )
        yield owner, argument.arg, f"defaults to {value}" if value else REQUIRED
    for stars, rest in (("*", listed.vararg), ("**", listed.kwarg)):
        if rest:
            yield owner, stars, OPTIONAL


def choices(owner, part, annotation):
    for listed in _LITERAL.findall(annotation):
        yield from ((owner, part, f"may be {choice}") for choice in listed.split(", "))


def taken(owner, part, annotation):
    """A caller relies on each alternative by itself."""
    yield from choices(owner, part, annotation)
    node = ast.parse(_LITERAL.sub("str", annotation)).body[0].value
    while isinstance(node, ast.BinOp):
        yield owner, part, f"takes {ast.unparse(node.right)}"
        node = node.left
    yield owner, part, f"takes {ast.unparse(node)}"


def given(owner, part, annotation):
    """A caller relies on there being no other alternative."""
    yield from choices(owner, part, annotation)
    yield owner, part, f"is {_LITERAL.sub('str', annotation)}"


def commands():
    for words, command in every_command().items():
        owner = " ".join(["command blackboard", *words])
        yield (owner,)
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for place, argument in enumerate(arguments, 1):
            yield from parameter(owner, f"argument {place}", argument)
        for option in command.params:
            if isinstance(option, click.Option):
                for flag in [*option.opts, *option.secondary_opts]:
                    yield from parameter(owner, flag, option)


def parameter(owner, part, thing):
    if getattr(thing, "is_flag", False):
        yield owner, part, "is a switch"
        return
    yield owner, part, need(thing.required)
    if thing.multiple or thing.nargs == -1:
        yield owner, part, "repeats"
    if isinstance(thing.default, str | int | float):
        yield owner, part, f"defaults to {thing.default!r}"
    for choice in thing.type.choices if isinstance(thing.type, click.Choice) else ():
        yield owner, part, f"may be {choice!r}"


def http(board):
    for route in Service(board).app.routes:
        if "{" not in route.path:
            for method in getattr(route, "methods", {"GET"}) - {"HEAD"}:
                yield (f"http {method} {route.path}",)
    for path, methods in openapi.description()["paths"].items():
        for method, operation in methods.items():
            yield (owner := f"http {method.upper()} {path}",)
            for each in operation["parameters"]:
                yield owner, f"{each['in']} {each['name']}", need(each.get("required"))
            if body := operation.get("requestBody"):
                schema = body["content"]["application/json"]["schema"]
                for name in schema["properties"]:
                    yield owner, name, need(name in schema["required"])


def mcp():
    for tool in served_tools().values():
        yield (owner := f"mcp {tool.name}",)
        for name, type in tool.types.items():
            yield owner, name, f"takes {type}"
            yield owner, name, need(name in tool.schema.get("required", []))
        yield owner, "action", f"defaults to {next(iter(tool.actions))}"
        for action, verb in tool.actions.items():
            yield owner, f"action {action}", f"calls {verb}"


def sql(board):
    """What any DuckDB client finds in the catalog."""
    with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
        here = "database_name = current_database() and not internal"
        columns = f"select table_name, column_name, data_type from duckdb_columns() where {here}"
        macros = f"select function_name, len(parameters) from duckdb_functions() where {here}"
        tables = {}
        for table, column, type in catalog.execute(columns).fetchall():
            tables.setdefault(table, {})[column] = type
        for table, found in tables.items():
            yield (f"sql {table}",)
            present = tables.get(table.removesuffix("_history"), {})
            if present is not found and present and present.items() <= found.items():
                yield f"sql {table}", f"has the columns of {table.removesuffix('_history')}"
                found = dict(found.items() - present.items())
            yield from ((f"sql {table}", name, f"is {type}") for name, type in found.items())
        for macro, count in catalog.execute(macros).fetchall():
            if macro[0] != "_":
                yield f"sql {macro}()", f"takes {count} argument{'s' * (count != 1)}"


def events():
    for name, shape in TYPES.items():
        yield (owner := f"event {name}",)
        if shape.BOOKKEEPING:
            yield owner, "is bookkeeping"
        for key, (annotation, _) in public_api.declared(shape).items():
            if field := shape.model_fields.get(key):
                yield from taken(owner, key, annotation)
                yield owner, key, "is content" if key in shape.CONTENT else "is a fact"
                if field.is_required():
                    yield owner, key, REQUIRED
                else:
                    default = field.get_default(call_default_factory=True)
                    yield owner, key, f"defaults to {default!r}"


def names():
    """Those that the code looks for: variables that the manual gives, and entry point groups."""
    code = "".join(path.read_text("utf-8") for path in (ROOT / "blackboard").rglob("*.py"))
    login = (ROOT / "blackboard" / "log/jetstream/login.py").read_text("utf-8")  # it composes names
    for name in {*re.findall(r"\b(?:BLACKBOARD|NATS_|TRACEPARENT)[A-Z_]*\b", manual())}:
        if f'"{name}"' in code or f'"{name.removeprefix("NATS_").lower()}"' in login:
            yield (f"variable {name}",)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for group, points in project["entry-points"].items():
        if f'"{group}"' in code:
            yield from ((f"entry-points {group}", name) for name in points)
    for extra in project["optional-dependencies"].keys() - {"bench", "dev"}:
        yield (f"extra {extra}",)
