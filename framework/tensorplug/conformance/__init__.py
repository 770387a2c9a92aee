"""The conformance suite: what a backend must do, as cases that anyone can run or add to."""

from .case import Case, Step

__all__ = ["Case", "Step"]
