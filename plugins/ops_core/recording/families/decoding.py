"""Examples, raw bytes and CSV."""

import numpy as np
import tensorflow as tf
from opcase import Const, OpCase

NO_NAMES = np.empty((0,), object)


def example(**features):
    message = tf.train.Example()
    for key, values in features.items():
        kind = {"f": "float_list", "i": "int64_list", "s": "bytes_list"}.get(key[0])
        feature = message.features.feature[key]
        if values is not None:
            getattr(feature, kind).SetInParent()
            getattr(feature, kind).value.extend(values)
    return message.SerializeToString(deterministic=True)


def examples():
    longs = {"i": [-1, 1 << 40, 3, 4], "ids": [5, 6], "items": [7]}
    first = example(f=[1.5, -2], s=[b"a\0", b""], **longs)
    batch = [first, b"", example(f=None, i=[], s=[b"z"]), first + example(i=[8, 9])]
    no_ragged = {"ragged_value_types": [], "ragged_split_types": []}
    sparse = {"sparse_types": ["string", "int64"], "dense_shapes": [[2], [None, 2]]}
    defaults = [np.array([7, 8], np.float32), np.int64(-9)]
    for name, serialized in {"batch": batch, "single": first, "no examples": NO_NAMES}.items():
        attrs = {"num_sparse": 2, "ragged_value_types": ["int64"], "ragged_split_types": ["int32"]}
        keys = [Const(NO_NAMES), Const(["s", "ids"]), Const(["f", "i"]), Const(["items"])]
        yield OpCase("ParseExampleV2", name, [serialized, *keys, *defaults], sparse | attrs)
    counts = {"Nsparse": 2, "Ndense": 2}
    yield OpCase(
        "ParseExample", "batch", [batch, NO_NAMES, "s", "ids", "f", "i", *defaults], sparse | counts
    )
    named = {"num_sparse": 2, "sparse_keys": ["s", "absent"], "dense_keys": ["f", "i"]}
    yield OpCase("ParseSingleExample", "plain", [first, *defaults], sparse | named)
    wrong = {
        "required": (b"", "f", [2]),
        "other type": (first, "s", [2]),
        "other length": (first, "f", [3]),
        "broken item": (first, "f", [None, 3]),
        "not an example": (b"\n\xff", "f", [2]),
    }
    for name, (serialized, key, shape) in wrong.items():
        default = np.zeros(len(shape) - 1, np.float32)
        attrs = no_ragged | {"num_sparse": 0, "sparse_types": [], "dense_shapes": [shape]}
        inputs = [[serialized], NO_NAMES, NO_NAMES, [key], NO_NAMES, default]
        yield OpCase("ParseExampleV2", name, inputs, attrs, fails=True)


def raw_bytes():
    rows = [bytes(range(16)), bytes(range(40, 56))]
    for dtype in ("uint8", "int16", "float16", "float32", "int64", "complex64"):
        for little in (True, False):
            attrs = {"out_type": dtype, "little_endian": little}
            yield OpCase("DecodeRaw", f"{dtype} {little}", [rows], attrs, atol=0)
    words = {"out_type": "int32"}
    yield OpCase("DecodeRaw", "empty strings", [[b"", b""]], words)
    yield OpCase("DecodeRaw", "uneven", [[b"abcd", b""]], words, fails=True)
    yield OpCase("DecodeRaw", "broken value", [b"abcde"], words, fails=True)
    yield OpCase("DecodePaddedRaw", "plain", [[b"a", b"abcdefghijk"], 8], words)


def csv():
    defaults = [[7], np.zeros(0, np.float32), ["none"]]
    lines = ['1, 2.5,"a,""b"""', ",1e3,", '"4",-1,NA']
    yield OpCase("DecodeCSV", "plain", [lines, *defaults], {"na_value": "NA"})
    chosen = {"select_cols": [0, 2, 3], "field_delim": "|", "use_quote_delim": False}
    yield OpCase("DecodeCSV", "chosen", ['1|x|2|"q|y', *defaults], chosen)
    for bad in ("1,,a", "1,2", "1,2,\n", "1,2,a,b", "x,2,a", '1,2,a"b', '1,2,"a', ""):
        yield OpCase("DecodeCSV", f"bad {bad}", [bad, *defaults], fails=True)


def cases(rng):
    for group in (examples(), raw_bytes(), csv()):
        yield from group
