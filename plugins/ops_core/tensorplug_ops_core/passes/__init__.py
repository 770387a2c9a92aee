"""Graph rewrites, one to a module, in the order in which they run."""

from collections.abc import Callable

import tensorplug as tp

from .inline_calls import inline_calls
from .share_duplicates import share_duplicates
from .space_to_batch import space_to_batch

PASSES: list[Callable[[tp.Graph], None]] = [inline_calls, space_to_batch, share_duplicates]
