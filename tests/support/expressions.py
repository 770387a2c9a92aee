"""Writing `map` expressions as nested tuples."""

import numpy as np

from tensorplug.primitives import Term

FLOAT = np.dtype(np.float32)
PREDICATES = ("lt", "le", "eq", "ne", "isnan", "isinf")


def expression(tree, dtypes=()):
    """An int is an operand, a float is a literal, and a tuple is (function, *arguments).

    ("cast", dtype, argument) names its result's type. Operands are float32 unless `dtypes` says.
    """
    terms, places = [], {}

    def add(node):
        key = repr(node)
        if key in places:
            return places[key]
        if isinstance(node, int):
            term = Term("operand", (node,), np.dtype(dtypes[node]) if dtypes else FLOAT)
        elif isinstance(node, float):
            term = Term("literal", (), FLOAT, np.float32(node).tobytes())
        elif node[0] == "cast":
            term = Term("cast", (add(node[2]),), np.dtype(node[1]))
        else:
            args = tuple(add(arg) for arg in node[1:])
            dtype = np.dtype(bool) if node[0] in PREDICATES else terms[args[-1]].dtype
            term = Term(node[0], args, dtype)
        terms.append(term)
        return places.setdefault(key, len(terms) - 1)

    add(tree)
    return tuple(terms)
