"""The command line's whole tree."""

import click

from blackboard.interfaces.cli.menu import root


def every_command():
    """Each command and group by its words, the root included."""

    def walk(command, path):
        yield path, command
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                yield from walk(command.get_command(context, name), (*path, name))

    return dict(walk(root(), ()))
