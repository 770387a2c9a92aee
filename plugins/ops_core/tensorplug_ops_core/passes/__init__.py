"""Graph rewrites, one to a module, in the order in which they run."""

from collections.abc import Callable

import tensorplug as tp

PASSES: list[Callable[[tp.Graph], None]] = []
