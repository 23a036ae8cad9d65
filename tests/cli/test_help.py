"""Every command's help has an example, and every example is true."""

import re
import shlex

import click
import pytest
from support.commands import every_command

COMMANDS = every_command()
FILES = {
    "findings.csv": "topic,text\nincident.db,Slow\n",
    "drawers.toml": '[database]\npaths = ["migrations"]\n',
    "issues.jsonl": '{"id": "a", "title": "Index it"}\n',
    "report.sql": "select 1",
    "conversation.jsonl": '{"type": "user", "message": {"content": "Fix it"}}\n',
}
NOT_RUN = re.compile(
    r"^(hook|mcp|nats|run|serve|ui|watch) |--wait"  # they serve or wait
    r"|^(compact|demo|doctor|embed|query|snapshot|sql) "  # slow, and other tests run them
    r"|://"  # they name a server
    r"|^(diff 120|fork|state put) "  # they need a past that a new board lacks
)


def examples(cli, path):
    """The words after `blackboard` in each line of the help's example."""
    lines = cli(*path, "--help").out.partition("\nExample:\n")[2].splitlines()
    return [shlex.split(re.search(r"blackboard (.*?)(\)\"| [|>] .*)?$", line)[1]) for line in lines]


@pytest.mark.parametrize("path", COMMANDS, ids=lambda path: " ".join(path) or "blackboard")
def test_help_has_an_example_that_the_command_accepts(cli, path):
    shown = examples(cli, path)
    assert shown, "End its docstring with an `Example:` section."
    for words in shown:
        assert tuple(words[: len(path)]) == path
        if not isinstance(COMMANDS[path], click.Group):
            common = ["--board", "b", "--agent", "a", "--json"]
            COMMANDS[path].make_context("blackboard", [*words[len(path) :], *common])


def test_the_examples_run(cli, folder):
    """One may name a record that is not there, but no verb may refuse an example's values."""
    for name, text in FILES.items():
        (folder / name).write_text(text)
    keys = {"$KEY": "ab" * 32, "$NEW_KEY": "cd" * 32}
    lines = [
        [keys.get(word, word) for word in words]
        for path, command in COMMANDS.items()
        if not isinstance(command, click.Group)
        for words in examples(cli, path)
        if not NOT_RUN.search(" ".join([*words, ""]))
    ]
    outcomes = {shlex.join(words): cli(*words) for words in lines}
    assert {line: each.err for line, each in outcomes.items() if each.status not in (0, 3)} == {}
    assert sum(each.status == 0 for each in outcomes.values()) > len(outcomes) / 2
