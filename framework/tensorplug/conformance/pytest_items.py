"""The suite's checks as pytest items. Only a pytest run that asks for them imports this."""

from __future__ import annotations

import atexit
import os
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ..errors import Error
from .checks import Status
from .expectations import Expectations
from .isolation import TIMEOUT, Worker
from .report import HEADINGS, repeat_command

_PROPERTY = "tensorplug_status"


class Runner:
    def __init__(
        self, backend: str, expected: str | os.PathLike[str] | None, timeout: float | None
    ) -> None:
        self._expectations = Expectations.read(expected)
        self._worker = Worker(backend, timeout=timeout or TIMEOUT)
        self._worker.start()
        self.names = self._worker.names
        atexit.register(self._worker.close)

    def test(self, name: str, item: pytest.Item) -> None:
        result = self._expectations.applied(self._worker.run(name))
        item.user_properties.append((_PROPERTY, result.status.value))
        if result.status is Status.EXPECTED:
            pytest.xfail(result.reason)
        if result.status is Status.FAILED:
            command = repeat_command(self._worker.backend, name)
            pytest.fail(f"{result.detail}\nRepeat: {command}", pytrace=False)


class _CheckItem(pytest.Item):
    def runtest(self) -> None:
        assert isinstance(self.parent, _Suite)
        self.parent.runner.test(self.name, self)

    def repr_failure(self, excinfo: Any, style: Any = None) -> str:
        return str(excinfo.value)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


class _Suite(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            self.runner = Runner(self.name, self.config.getoption("tensorplug_expected"), None)
        except Error as error:
            raise self.CollectError(str(error)) from None
        for name in self.runner.names:
            yield _CheckItem.from_parent(self, name=name)


class BackendOption:
    """What `--tensorplug-backend` adds to a pytest run."""

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            for name in collector.config.getoption("tensorplug_backend"):
                report.result.append(_Suite.from_parent(collector, name=name, nodeid=name))
        return report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [report for group in terminalreporter.stats.values() for report in group]
        calls = [report for report in reports if getattr(report, "when", "") == "call"]
        counts = Counter(dict(report.user_properties).get(_PROPERTY) for report in calls)
        parts = [f"{heading}: {counts[status.value]}" for status, heading in HEADINGS.items()]
        terminalreporter.write_line(f"tensorplug conformance, {', '.join(parts)}")
