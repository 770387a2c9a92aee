"""What all the plans of one session share: constants and resources."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from ..dtypes import Array
from ..files import ModelFolder
from ..tensors import Constant, TensorSpec

T = TypeVar("T")
SMALL = 16
"""The most elements that a shape, an axis list or a table of paddings is taken to have."""
_LONGEST_RECIPE = 24


class Scope:
    def __init__(self, folder: ModelFolder | None) -> None:
        self.folder = folder
        self.epoch = 0
        """Grows when a variable that some plan folded is assigned."""
        self.lock = threading.RLock()
        """Held while planning, and while running a plan that reads or writes variables."""
        self.resources: dict[Hashable, Any] = {}
        self._constants: WeakValueDictionary[Hashable, Constant] = WeakValueDictionary()
        self.integers: dict[Hashable, Any] = {}
        _SCOPES.add(self)

    def resource(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the session's resource with this key, made on first use."""
        if key not in self.resources:
            self.resources.setdefault(key, make())
        found: T = self.resources[key]
        return found

    def constant(self, value: Any) -> Constant:
        """Return the one `Constant` for a small array's content, or for any other object."""
        key: Hashable = id(value)
        if type(value) is np.ndarray and value.size <= SMALL:
            content = tuple(value.flat) if value.dtype.kind == "O" else value.tobytes()
            key = (value.shape, value.dtype, content)
        found = self._constants.get(key)
        if found is None:
            found = self._constants[key] = Constant(value)
        return found

    def fold(
        self,
        key: Hashable,
        spec: TensorSpec,
        recipe: Callable[..., Array],
        operands: Sequence[Constant],
    ) -> Constant:
        """Return the one `Constant` that `recipe`, identified by `key`, makes of the operands."""
        if spec.size <= SMALL:
            return self.constant(recipe(*[operand.compute() for operand in operands]))
        key = (key, *operands)
        found = self._constants.get(key)
        if found is None:
            found = Constant(spec, recipe, operands)
            if found.cost > _LONGEST_RECIPE:
                found = Constant(found.compute())
            self._constants[key] = found
        return found

    def clear(self) -> None:
        self.resources.clear()
        self._constants.clear()
        self.integers.clear()


def _unlock_all() -> None:
    """A thread that held a lock at a fork does not exist in the child, and never lets go."""
    for scope in _SCOPES:
        scope.lock = threading.RLock()


_SCOPES: WeakSet[Scope] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
