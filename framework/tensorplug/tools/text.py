"""Keeping names and labels from a file as text, wherever they are shown."""

from __future__ import annotations


def printable(text: str | bytes) -> str:
    """Spell out control characters, which would steer a terminal or break a drawing."""
    text = text.decode(errors="backslashreplace") if isinstance(text, bytes) else text
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def inert_cell(text: str) -> str:
    """Keep a spreadsheet from taking a cell for a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text
