"""The tools: for each, its flat parameters and the verbs that it calls.

A model pays for this list in every conversation, so it stays under 8,000 characters. Only the
parameters named here reach a verb; that is what keeps a model from speaking as a person.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_ARRAY = {"type": "array", "items": {"type": "string"}}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    actions: Mapping[str, str]
    """The verb of each action. The first action is the default."""
    parameters: str
    """Words of the form `name` or `name:type`. A required one begins with `*`."""
    example: Mapping[str, Any]
    reads: bool = False

    @property
    def types(self) -> dict[str, str]:
        words = (word.lstrip("*").partition(":") for word in self.parameters.split())
        return {name: kind or "string" for name, _, kind in words}

    @property
    def schema(self) -> dict[str, Any]:
        properties: dict[str, Any] = {
            name: _ARRAY if kind == "array" else {"type": kind} for name, kind in self.types.items()
        }
        if len(self.actions) > 1:
            properties = {"action": {"type": "string", "enum": list(self.actions)}, **properties}
        required = [w[1:].partition(":")[0] for w in self.parameters.split() if w[0] == "*"]
        return {"type": "object", "properties": properties} | (
            {"required": required} if required else {}
        )


def _group(name: str, actions: str) -> dict[str, str]:
    return {action: f"{name}.{action}" for action in actions.split()}


_ALL = [
    Tool(
        "orient",
        "Call first: your tasks, checkpoints, decisions in force, inbox and lessons.",
        {"orient": "orient"},
        "max_chars:integer",
        {},
        reads=True,
    ),
    Tool(
        "observe",
        "Record a finding for later agents. topic is dotted, like db.pool; confidence is 0 to 1.",
        {"observe": "observe"},
        "*topic *text confidence:number tags:array source data:object supersedes",
        {"topic": "db.pool", "text": "The pool holds 10 connections", "tags": ["db"]},
    ),
    Tool(
        "recall",
        "Search findings, decisions, finished tasks and lessons. Use it before researching.",
        {"recall": "recall"},
        "*query topic tags:array limit:integer max_chars:integer",
        {"query": "why is the pool small?", "limit": 5},
        reads=True,
    ),
    Tool(
        "decide",
        "Settle a topic. A settled one changes only if supersedes names its decision's id."
        " because: ids of evidence.",
        {"decide": "decide"},
        "*topic *choice reason rejected:array because:array supersedes",
        {"topic": "db.engine", "choice": "SQLite", "reason": "No server to run"},
    ),
    Tool(
        "read",
        "get(id): any record. why(id): its evidence. notes(id), steps(id): a task's."
        " checkpoints(work). decisions(topic). events(topic, after: a position).",
        {"get": "get", "why": "why", **_group("tasks", "notes steps")}
        | {"checkpoints": "checkpoints.heads", "decisions": "decisions", "events": "events"},
        "id work topic after:integer limit:integer cursor max_chars:integer",
        {"action": "get", "id": "3fa9c1d2"},
        reads=True,
    ),
    Tool(
        "tasks",
        "Shared work. list(status), ready, add(title), claim(id), claim_next, note(id, text),"
        " step(id, name, result), update(id), done(id, summary), fail(id, reason), release(id)."
        " Claims are renewed for you.",
        _group("tasks", "list ready add claim claim_next note step update done fail release"),
        "id title description depends_on:array priority:number labels:array metadata:object text"
        " name result summary evidence:array reason status takeover:boolean expect:integer token"
        " limit:integer cursor",
        {"action": "done", "id": "3fa9c1d2", "summary": "Added the index"},
    ),
    Tool(
        "checkpoint",
        "Save where work stands, for a successor. work: a task's id or any name.",
        {"save": "checkpoints.save"},
        "*work objective done:array pending:array constraints:array decisions:array resume"
        " supersedes:array",
        {"work": "3fa9c1d2", "done": ["Schema"], "pending": ["Backfill"]},
    ),
    Tool(
        "inbox",
        "Messages. list, send(to, text), reply(id, text), acknowledge(id), thread(id).",
        _group("inbox", "list send reply acknowledge thread"),
        "id to text limit:integer cursor",
        {"action": "send", "to": "reviewer", "text": "The index is ready"},
    ),
    Tool(
        "lessons",
        "relevant(error, path or prompt): rules that apply. capture(error): log a failure."
        " fix(failure, fix): what cured it. add(text): draft a rule."
        " list(status). postmortem.",
        _group("lessons", "list relevant capture fix add postmortem"),
        "error path prompt tool failure fix text paths:array status limit:integer cursor",
        {"action": "add", "text": "Run the migrations before the tests"},
    ),
    Tool(
        "results",
        "put(text) stores large output and gives a ref. get(ref) reads it, by lines (10-40) or"
        " search.",
        _group("results", "get put"),
        "ref lines search text max_chars:integer",
        {"action": "get", "ref": "3fa9c1d2", "search": "error"},
    ),
    Tool(
        "sql",
        "One DuckDB SELECT over events, observations, decisions, tasks, runs and more."
        " With no query, lists the tables; DESCRIBE one for its columns.",
        {"query": "query"},
        "query max_rows:integer max_chars:integer",
        {"query": "select topic, count(*) from observations group by 1"},
        reads=True,
    ),
]
TOOLS = {tool.name: tool for tool in _ALL}
