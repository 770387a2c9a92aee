"""The failures that a backend's author knows about, from a file of their own."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import attrs

from ..errors import Error
from .checks import Result, Status

_TABLE = "expected_failures"


def matches(name: str, pattern: str) -> bool:
    """A pattern is a name, a leading part of one up to a "/", or a glob of either."""
    return name == pattern or any(fnmatchcase(name, pattern + end) for end in ("", "/*"))


@attrs.frozen
class Expectations:
    reasons: Mapping[str, str] = attrs.field(factory=dict)
    """By pattern."""

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None) -> Expectations:
        if path is None:
            return cls()
        try:
            with open(path, "rb") as file:
                reasons = tomllib.load(file).get(_TABLE)
        except (OSError, ValueError) as error:
            raise Error(f"Cannot read the expected failures in {path}: {error}") from None
        if not isinstance(reasons, dict):
            raise Error(f'{path} needs a table [{_TABLE}], of lines like "pattern" = "reason".')
        for pattern, reason in reasons.items():
            if not isinstance(reason, str) or not reason.strip():
                raise Error(f"{path} must give a reason for '{pattern}', as text.")
        return cls(reasons)

    def applied(self, result: Result) -> Result:
        if result.status is Status.FAILED:
            for pattern, reason in self.reasons.items():
                if matches(result.name, pattern):
                    return attrs.evolve(result, status=Status.EXPECTED, reason=reason)
        return result

    def stale(self, names: Sequence[str], results: Sequence[Result]) -> list[str]:
        """List the patterns all of whose checks were run, and passed."""
        passed = {result.name for result in results if not result.detail}
        matched = {p: {name for name in names if matches(name, p)} for p in self.reasons}
        return [pattern for pattern, found in matched.items() if found and found <= passed]
