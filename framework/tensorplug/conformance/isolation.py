"""Running checks in other processes, so that a crash or a hang fails one check only."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

from ..errors import Error
from .checks import LEVELS, Result, Status

TIMEOUT = 60.0
_MOST_HANGS = 3
_MOST_CRASHES_IN_A_ROW = 25
_BATCH = 24  # neighbours share compiled kernels, so one process takes a run of them


class _Lost(Exception):
    """The process crashed or hung."""


class Worker:
    """A process with one backend in it, started again when it is lost."""

    def __init__(
        self, backend: str, levels: Collection[str] = LEVELS, timeout: float = TIMEOUT
    ) -> None:
        self.backend, self.levels, self.timeout = backend, levels, timeout
        self.device = ""
        self.names: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._hangs = self._crashes = 0

    def start(self) -> None:
        """Make the backend, and learn `device` and the `names` of the checks."""
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.serve", self.backend, *self.levels],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        args = (self._process.stdout, self._answers)
        threading.Thread(target=_forward_lines, args=args, daemon=True).start()
        try:
            hello = self._receive(max(self.timeout, TIMEOUT))
        except _Lost as lost:
            raise Error(f"The backend '{self.backend}' could not be made. {lost}") from None
        if "error" in hello:
            self.close()
            raise Error(hello["error"])
        self.device, self.names = hello["device"], hello["names"]

    def run(self, name: str) -> Result:
        if self._hangs >= _MOST_HANGS or self._crashes >= _MOST_CRASHES_IN_A_ROW:
            return Result(name, Status.FAILED, "Not run: the backend keeps crashing or hanging.")
        if self._process is None:
            self.start()
        assert self._process and self._process.stdin
        with suppress(OSError):  # if the process has died, no answer will come
            self._process.stdin.write(f"{json.dumps(name)}\n".encode())
            self._process.stdin.flush()
        try:
            answer = self._receive(self.timeout)
        except _Lost as lost:
            return Result(name, Status.FAILED, str(lost))
        self._crashes = 0
        return Result(name, Status(answer["status"]), answer["detail"])

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()
            self._log.close()

    def _receive(self, seconds: float) -> Any:
        process = self._process
        assert process is not None
        try:
            if line := self._answers.get(timeout=seconds):
                return json.loads(line)
            self._crashes += 1
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            problem = f"The process crashed ({_cause(process.returncode)})."
        except Empty:
            self._hangs += 1
            problem = f"No answer in {seconds:g} s. If it is only slow, allow more with --timeout."
        last_words = ""
        if not self._log.closed:
            self._log.seek(0)
            text = self._log.read().decode(errors="replace").partition("\nExtension modules")[0]
            _, fatal, trace = text.rpartition("Fatal Python error")
            lines = (fatal + trace).strip().splitlines()
            last_words = "".join(f"\n  {line}" for line in (lines[:7] if fatal else lines[-7:]))
        self.close()
        raise _Lost(problem + last_words)


def _forward_lines(stream: IO[bytes], queue: SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            queue.put(line)
    queue.put(b"")


def _cause(code: int | None) -> str:
    return (code is not None and code < 0 and signal.strsignal(-code)) or f"exit status {code}"


def run_checks(
    first: Worker, names: Sequence[str], jobs: int, on_result: Callable[[Result], bool]
) -> list[Result]:
    """Run checks on `first` and on more workers like it, until `on_result` returns False."""
    batches = [names[start : start + _BATCH] for start in range(0, len(names), _BATCH)]
    others = range(1, min(jobs, len(batches)))
    workers = [first, *[Worker(first.backend, first.levels, first.timeout) for _ in others]]
    pending, stopped = iter(batches), threading.Event()
    results: dict[str, Result] = {}

    def drive(worker: Worker) -> None:
        try:
            for name in (name for batch in pending for name in batch):
                if stopped.is_set():
                    return
                results[name] = worker.run(name)
                if not on_result(results[name]):
                    stopped.set()
        finally:
            worker.close()

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            list(pool.map(drive, workers))
        finally:  # after an interrupt, do not wait for a kernel that hangs
            stopped.set()
            for worker in workers:
                worker.close()
    return [results[name] for name in names if name in results]
