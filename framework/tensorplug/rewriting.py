"""What passes and formats need beyond `Graph` itself."""

from .graph.bodies import boundary, called_functions, instantiate
from .graph.graph import split_tensor_name
from .graph.node import CONTROL
from .graph.ops import ARGUMENT, RESULT
from .graph.order import topological_order

__all__ = [
    "ARGUMENT",
    "CONTROL",
    "RESULT",
    "boundary",
    "called_functions",
    "instantiate",
    "split_tensor_name",
    "topological_order",
]
