"""The `tensorplug` command. Each subcommand is the `command` of the module with its name."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import click

from .. import __version__
from ..errors import Error

_COMMANDS = (
    "demo",
    "inspect",
    "check",
    "run",
    "batch",
    "draw",
    "extract",
    "compare",
    "profile",
    "plugins",
    "conformance",
    "new-plugin",
)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"Warning: {message}", err=True)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f".{cmd_name.replace('-', '_')}", __name__)
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except Error as error:
                # A message may quote a model's names, which must not steer the terminal.
                text = [c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error)]
                raise click.ClickException("".join(text)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tensorplug")
def main() -> None:
    """Run TensorFlow models without TensorFlow.

    Exit status 0 is success, 1 a failed run or check, and 2 wrong usage.
    """
