"""Reports on the terminal. Whatever came from a file is printed as text, never as markup."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from ..formats import TensorInfo
from ..tools.feeding import shape_text
from ..tools.io.writing import to_json
from ..tools.text import printable


def say(text: str = "", **style: Any) -> None:
    click.secho(printable(text), **style)


def say_lines(text: str, **style: Any) -> None:
    for line in text.split("\n"):
        say(line, **style)


def print_json(report: Any) -> None:
    click.echo(to_json(report, indent=1))


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is for a column of numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    made = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for heading in headings:
        is_number = heading.startswith(">")
        made.add_column(
            heading.lstrip(">"), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        made.add_row(*[Text(printable(str(cell))) for cell in row])
    if made.row_count:
        say()
        say(title, bold=True)
        # In a pipe no name is folded, so that it can be searched for.
        Console(width=None if sys.stdout.isatty() else 10_000, highlight=False).print(made)


def tensors(
    title: str, infos: Mapping[str, TensorInfo], examples: Mapping[str, Sequence[int]] | None = None
) -> None:
    rows = []
    for key, info in infos.items():
        shape = "?" if info.shape is None else shape_text(info.shape)
        if examples and key in examples and info.shape is None:
            shape = f"not declared; {shape_text(examples[key])} in a trial"
        rows.append((key, info.name, info.dtype or "?", shape))
    table(title, ("name", "tensor", "dtype", "shape"), rows)


def amount(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"
