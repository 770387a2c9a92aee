"""The suite as tests in a backend's own repository."""

from __future__ import annotations

import os
from collections.abc import Callable


def backend_tests(
    backend: str, *, expected: str | os.PathLike[str] | None = None, timeout: float | None = None
) -> Callable[..., None]:
    """Return a pytest test with a parameter for each case. Name it `test_...` in a test module.

    `expected` is the path of a file of expected failures.
    """
    import pytest

    from .pytest_items import Runner

    runner = Runner(backend, expected, timeout)

    @pytest.mark.parametrize("case", runner.names)
    def test_conformance(case: str, request: pytest.FixtureRequest) -> None:
        runner.test(case, request.node)

    return test_conformance
