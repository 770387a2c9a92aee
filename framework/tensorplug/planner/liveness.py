"""Which instructions matter, and who uses each value."""

from __future__ import annotations

from collections.abc import Iterable

from ..lowering import Value
from ..lowering.trace import Instruction

Users = dict[Value, list[Instruction | None]]
"""The instructions that read each value. None stands for whatever comes after the plan."""


def live_instructions(
    instructions: list[Instruction], outputs: Iterable[Value]
) -> tuple[list[Instruction], Users]:
    """Drop the instructions that have no effect and whose results nobody needs."""
    users: Users = {value: [None] for value in outputs if value.folded is None}
    kept = []
    for instruction in reversed(instructions):
        if instruction.stateful or any(result in users for result in instruction.results):
            kept.append(instruction)
            for operand in instruction.operands:
                if operand.folded is None:
                    users.setdefault(operand, []).append(instruction)
    kept.reverse()
    return kept, users
