"""The conformance suite: what a backend must do, as cases that anyone can run or add to."""

from ..plugins.registry import plugged
from .case import Case, Step
from .under_pytest import backend_tests

__all__ = ["Case", "Step", "backend_tests", "plugged"]
