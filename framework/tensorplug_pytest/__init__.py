"""pytest's entry point. Every pytest run loads it, so it imports nothing until it is asked to."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorplug")
    group.addoption(
        "--tensorplug-backend",
        action="append",
        default=[],
        metavar="NAME",
        help="also run tensorplug's conformance suite on this backend",
    )
    group.addoption(
        "--tensorplug-expected", metavar="FILE", help="the suite's expected failures, as TOML"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tensorplug_backend"):
        from tensorplug.conformance.pytest_items import BackendOption

        config.pluginmanager.register(BackendOption())
