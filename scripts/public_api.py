"""What is public, and how the source declares it: for the reference and the recorded surface.

Signatures and annotations are read from the source, so that they keep names such as `Duration`
and come out the same on every version of Python.
"""

import ast
import copy
import inspect
import sys
import typing
from functools import cache
from importlib.util import resolve_name

from pydantic import BaseModel

import blackboard
from blackboard import Board, extend
from blackboard.kernel.model.frozen import BuiltOnUse
from blackboard.kernel.write.context import Context
from blackboard.kernel.write.verbs import Group, Verb, Verbs

OTHER_MODULES = {
    "blackboard.projections": "Table fold Rows",
    "blackboard.testing": "Clock",
    "blackboard.langgraph": "BlackboardSaver BlackboardStore",
    "blackboard_agents.curator": "curate enrol",
    "blackboard_agents.llm": "model_agent",
}
EXTEND = {
    "Feature": "package events kinds verbs commands tools briefing",
    "Payload": "CONTENT RECORD SUBJECT TEXT VERSION evolve home upcast",
    "Change": "moved new to",
    "Draft": "payload topic",
    "Proposal": "drafts advances rests_on",
    "require": "",
    "Verbs": "context",
    "Verbs.context": "agent create page read write",
    "verb": "",
    "values": "plain_json topic_under without_secrets",
    "Tool": "name description actions parameters example reads",
    "State": "filed now occupant position record",
    "Stamp": "id position recorded_at agent run topic",
    "Reader": "agent quoted section state",
}
"""The names of `blackboard.extend`, each with those of its members that are promised."""
VALUES = (
    "Confidence Count Data Duration Json Moment Name Names Pattern Patterns Position Prose Ref Refs"
    " Text Texts Time Topic"
)
PARAMETER_TYPES = {
    "Text, Prose": "`str`. `Prose` may be empty",
    "Name": "`str`, on one line",
    "Topic, Pattern": "a dotted name; a pattern may also have `*` and a final `>`",
    "Ref": "a record, its id, or a unique prefix of its id",
    "Texts, Names, Patterns, Refs": "a list of those, or a single one",
    "Relations": 'a list of triples, each as three names or as `"api uses db"`',
    "Json, Data": "any JSON value; a mapping or a pydantic model",
    "Duration": 'seconds, a `timedelta`, or text such as `"90s"`',
    "Time": "an aware `datetime`, a `date`, or ISO 8601 text",
    "Moment": 'a position, a `Time`, or how long ago, such as `"2h ago"`',
    "Confidence": "a number from 0 to 1",
    "Count, Position": "a whole number from 0. A record stands for its position",
    "Location": "a path, or where it names a board, a `nats://` URL",
}
EXPLAINED = {*", ".join(PARAMETER_TYPES).split(", "), "Policy"}


@cache
def module_source(name):
    return ast.parse(inspect.getsource(sys.modules[name]))


def home(thing):
    """The module that defines it. A record's `__module__` is the name it is stored under."""
    return vars(thing).get("__home__", thing.__module__)


def source(thing):
    node = module_source(home(thing))
    for name in thing.__qualname__.split("."):
        node = [each for each in node.body if getattr(each, "name", None) == name][-1]
    return node


class Plain(ast.NodeTransformer):
    """Leaves only names that a reader can look up: no checks, private aliases or constants."""

    def __init__(self, module):
        self.module = module

    def visit_Subscript(self, node):
        match node:
            case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
                return self.visit(inner)
            case ast.Subscript(ast.Name("InstanceOf" | "ClassVar"), inner):
                return self.visit(inner)
        return self.generic_visit(node)

    def visit_Attribute(self, node):
        return ast.Name(node.attr)

    def visit_Name(self, node):
        value = getattr(sys.modules[self.module], node.id, None)
        if isinstance(value, int | float | str):
            return ast.Constant(value)
        if node.id in EXPLAINED or not typing.get_args(value):
            return node
        for statement in module_source(self.module).body:
            match statement:
                case ast.Assign([ast.Name(node.id)], alias):
                    return self.visit(copy.deepcopy(alias))
                case ast.ImportFrom(home, aliases, level) if node.id in [a.name for a in aliases]:
                    home = resolve_name("." * level + home, sys.modules[self.module].__package__)
                    return Plain(home).visit(node)
        return node


def spelled(node, owner):
    if isinstance(node, ast.Constant):
        return node.value and node.value.removeprefix("blackboard.")
    return ast.unparse(Plain(home(owner)).visit(copy.deepcopy(node)))


def ours(kind):
    own = [each for each in kind.__mro__ if each.__module__.startswith("blackboard")]
    return [each for each in own if each is not BuiltOnUse]  # it has only a method of pydantic's


def callables(kind):
    """Its public methods and properties: the name, the function, and whether it is a method."""
    found = {}
    inspect.getmembers(Board)  # which loads its verbs
    for each in reversed(ours(kind)):
        if each is not Verbs or kind is Verbs:  # `context` is for a verb's author, not its caller
            found |= {name: member for name, member in vars(each).items() if name[0] != "_"}
    for name, member in sorted(found.items()):
        if name == "model_post_init":  # pydantic adds it to a model that has private attributes
            continue
        member = member.function if isinstance(member, Verb) else member
        member = getattr(member, "__func__", member)
        if inspect.isfunction(member):
            yield name, member, True
        elif getter := getattr(member, "fget", None) or getattr(member, "func", None):
            yield name, getter, False


def declared(kind):
    """Its public fields' types and meanings. Those of `Record` are listed once, under it."""
    found = {}
    for each in reversed(ours(kind)):
        if each is blackboard.Record and kind is not each:
            continue
        body = source(each).body
        for node, following in zip(body, [*body[1:], None], strict=True):
            if isinstance(node, ast.AnnAssign) and (name := node.target.id)[0] != "_":
                field = getattr(kind, "model_fields", {}).get(name)
                if field and field.exclude:
                    continue
                note = following.value.value if isinstance(following, ast.Expr) else ""
                found[name] = spelled(node.annotation, each), field.description if field else note
    return found


def is_exported(thing):
    return getattr(blackboard, thing.__name__, None) is thing


def exports(*, records):
    for name in blackboard.__all__:
        thing = getattr(blackboard, name)
        if records == (inspect.isclass(thing) and issubclass(thing, BaseModel | tuple)):
            yield name, thing


def groups():
    found = inspect.getmembers(Board, lambda member: isinstance(member, Group))
    return {name: group.verbs for name, group in found}


def seam():
    """Each name of `blackboard.extend`, what it is, and its promised members."""
    for name, promised in EXTEND.items():
        yield name, Context if name == "Verbs.context" else getattr(extend, name), promised.split()
