"""Graph rewrites, one to a module, in the order in which they run."""

from collections.abc import Callable

import tensorplug as tp

from .inline_calls import inline_calls

PASSES: list[Callable[[tp.Graph], None]] = [inline_calls]
