"""Editing, splitting, matching, converting and hashing strings."""

import numpy as np
from opcase import Const, OpCase

TEXT = ["", " Hello,  World ", "ÀΣ straße İ", "a,b,,c,", "\t日本語\n", "x"]
GRID = np.array([b"%d" % n for n in range(12)], object).reshape(2, 3, 2)
NONE = np.empty((0,), object)


def editing():
    for op in ("StringLower", "StringUpper"):
        yield OpCase(op, "ascii", [TEXT])
        yield OpCase(op, "utf8", [TEXT], {"encoding": "utf-8"})
        yield OpCase(op, "malformed", [b"A\xffb\0c"], {"encoding": "utf-8"})
    yield OpCase("StringStrip", "plain", [[*TEXT, "\v\f\ra\0"]])
    yield OpCase("StringStrip", "empty", [NONE])
    for unit in ("BYTE", "UTF8_CHAR"):
        attrs, words = {"unit": unit}, ["héllo", "日本語です"]
        yield OpCase("StringLength", unit, [TEXT], attrs)
        for at, length in [(0, 2), (1, 99), (-3, 2), (-5, 9), (5, 1), (2, -1), (1, 0)]:
            yield OpCase("Substr", f"{unit} {at} {length}", [words, at, length], attrs)
        yield OpCase("Substr", f"{unit} grid", [words, [[0], [2]], [[1], [2]]], attrs)
        yield OpCase("Substr", f"{unit} after the end", [words, 7, 1], attrs, fails=True)
        yield OpCase("Substr", f"{unit} before the start", [words, -7, 1], attrs, fails=True)
    backwards = [words, -2, -1]
    yield OpCase("Substr", "bytes to the end", backwards)
    yield OpCase("Substr", "characters to the end", backwards, attrs, fails=True)
    yield OpCase("StringJoin", "with a scalar", [GRID, "-", GRID], {"separator": "é"})
    yield OpCase("StringJoin", "scalars", ["a", "b\0"])
    yield OpCase("StringJoin", "other shapes", [["a"], ["a", "b"]], fails=True)
    for axes in ([0], [-1], [0, 2], [2, 0], [2, 1, 0], np.zeros(0, np.int32)):
        attrs = {"separator": ",", "keep_dims": len(axes) == 2}
        yield OpCase("ReduceJoin", f"axes {axes}", [GRID, Const(axes)], attrs)
    yield OpCase("ReduceJoin", "nothing", [NONE, 0])
    yield OpCase("UnsortedSegmentJoin", "gap", [GRID[0], [2, 0, 2], 3], {"separator": "+"})
    raw = [b"", b"\xfb", b"\xff\xfe", b"abc\0"]
    yield OpCase("EncodeBase64", "bare", [raw])
    yield OpCase("EncodeBase64", "padded", [raw], {"pad": True})
    yield OpCase("DecodeBase64", "plain", [["", "-w", "-w==", "__4=", "YWJjAA"]])
    for bad in ("+w==", "YWJjA", "YW Jj", "YQ=", "YWJj="):
        yield OpCase("DecodeBase64", f"bad {bad}", [bad], fails=True)


def splitting():
    for marks in ("", ",", " ,"):
        for skip in (True, False):
            yield OpCase("StringSplit", f"{marks!r} {skip}", [TEXT, marks], {"skip_empty": skip})
    for mark in ("", ",", "  "):
        for most in (-1, 0, 1, 2):
            yield OpCase("StringSplitV2", f"{mark!r} {most}", [TEXT, mark], {"maxsplit": most})
    yield OpCase("StringSplitV2", "nothing", [NONE, ""])
    yield OpCase("StringSplit", "matrix", [GRID[0], ","], fails=True)
    marks = {"separator": "|", "left_pad": "<", "right_pad": ">"}
    for widths, pad, keep in [
        ([1, 2], 0, 0),
        ([3], -1, 0),
        ([4, 2], 1, 0),
        ([5], 0, 1),
        ([6], 1, 1),
    ]:
        attrs = {"ngram_widths": widths, "pad_width": pad, "preserve_short_sequences": bool(keep)}
        rows = [list("abcdefg"), np.array([0, 4, 4, 5, 7])]
        yield OpCase("StringNGrams", f"{widths} {pad}", rows, marks | attrs)
    yield OpCase("StringNGrams", "nothing", [NONE, np.array([0, 0])], marks | attrs)
    yield OpCase("StringNGrams", "bad splits", [["a"], np.array([0, 2])], marks | attrs, fails=True)


def matching():
    rules = {
        "posix": ("[[:punct:]]", ""),
        "unicode": (r"\p{Han}|\p{Lu}", r"<\0>"),
        "groups": (r"(\w)(,)?", r"\2\\\1"),
        "empty matches": ("l*", "-"),
        "anchors": (r"^|\b|$", "|"),
        "missing group": ("l", r"\1"),
        "any byte": (r"(?i)H\C", "?"),
    }
    for name, (pattern, rewrite) in rules.items():
        yield OpCase("StaticRegexReplace", name, [TEXT], {"pattern": pattern, "rewrite": rewrite})
    yield OpCase("RegexReplace", "first", [TEXT, ",", ";"], {"replace_global": False})
    yield OpCase("RegexReplace", "look-ahead", [TEXT, "a(?=b)", ""], fails=True)
    yield OpCase("StaticRegexFullMatch", "plain", [TEXT], {"pattern": r"[\w,]*"})
    yield OpCase("RegexFullMatch", "no backtracking", [["a" * 80, "ab"], "(a+)+b"])


def converting():
    floats = np.array([0, -0.0, 1.5, -1234567.9, 1e-7, 0.1, np.inf, np.nan], np.float32)
    styles = [{}, {"precision": 2}, {"scientific": True}, {"shortest": True}]
    styles += [{"width": 12, "fill": fill} for fill in ("", "0", "-", "+")]
    for style in styles:
        yield OpCase("AsString", f"float {style}", [floats], style)
        if not style or "width" in style:
            yield OpCase("AsString", f"int {style}", [np.array([0, -7, 1 << 40])], style)
    yield OpCase("AsString", "bool", [[True, False]], {"width": 7})
    yield OpCase("AsString", "string", [TEXT], {"width": 4})
    yield OpCase("AsString", "complex", [[1 + 2.5j]], {"precision": 1})
    yield OpCase("AsString", "half", [floats[:3].astype(np.float16)])
    yield OpCase("AsString", "precise integer", [1], {"precision": 1}, fails=True)
    numbers = ["1", " -2.5e3 ", "+.5", "inf", "-Infinity", "nan", "0x1f", "1e60", "7."]
    for dtype in ("float32", "float64"):
        yield OpCase("StringToNumber", dtype, [numbers], {"out_type": dtype})
    yield OpCase("StringToNumber", "int32", [["-2147483648", " 007 ", "+3"]], {"out_type": "int32"})
    yield OpCase("StringToNumber", "uint64", [[str(2**64 - 1)]], {"out_type": "uint64"})
    for bad in ("", "1_0", "1.0", "2147483648", "1 2"):
        yield OpCase("StringToNumber", f"bad {bad!r}", [bad], {"out_type": "int32"}, fails=True)
    shown = {
        "floats": floats[2:],
        "double": np.float64(1 / 3),
        "long": np.arange(112).reshape(2, 7, 8),
        "text": [*TEXT[1:], "'\"\\"],
        "word": "plain",
        "bool": [True, False],
        "nothing": np.zeros((2, 0), np.float32),
    }
    for name, value in shown.items():
        yield OpCase("StringFormat", name, [value, 1], {"template": "<%s> %s"})
    yield OpCase("StringFormat", "whole", [np.arange(9)], {"summarize": -1})


def unicode():
    broken = [b"a\xffb", b"\xe6\x97", b"\x01\xf0\x9f\x98\x80", "é".encode() * 5, b""]
    utf8 = {"input_encoding": "UTF-8"}
    for errors in ("replace", "ignore"):
        attrs = {"errors": errors, "replacement_char": 63}
        yield OpCase("UnicodeDecodeWithOffsets", errors, [broken], utf8 | attrs)
        points = [[97, 0xD800, 0x1F600, 0x110000, 0xE9], np.array([0, 2, 2, 5])]
        yield OpCase("UnicodeEncode", errors, points, {"output_encoding": "UTF-8"} | attrs)
    yield OpCase("UnicodeDecode", "controls", [broken], utf8 | {"replace_control_characters": True})
    dropping = {"replace_control_characters": True, "errors": "ignore"}
    yield OpCase("UnicodeDecode", "controls ignored", [broken], utf8 | dropping)
    yield OpCase("UnicodeDecode", "strict", [broken], utf8 | {"errors": "strict"}, fails=True)
    yield OpCase("UnicodeDecode", "long", ["日" * 100], utf8 | {"Tsplits": "int32"})
    wide = ["a😀".encode("utf-16-be")]
    yield OpCase("UnicodeDecodeWithOffsets", "utf16", [wide], {"input_encoding": "UTF-16-BE"})
    yield OpCase("UnicodeTranscode", "utf32", [broken], utf8 | {"output_encoding": "UTF-32-BE"})


def hashing(rng):
    each_length = [rng.bytes(n) for n in [*range(70), 127, 128, 129, 192, 300]]
    crowds = [rng.bytes(n) for n in [0, 1, 2, 3, 4, 7, 8, 16, 17, 32, 33, 64] * 25]
    buckets = {"num_buckets": (1 << 63) - 1}
    yield OpCase("StringToHashBucketFast", "each length", [each_length], buckets)
    yield OpCase("StringToHashBucketFast", "many alike", [crowds], buckets)
    yield OpCase("StringToHashBucketFast", "scalar", ["a"], {"num_buckets": 10})
    yield OpCase("StringToHashBucket", "each length", [each_length], buckets)
    yield OpCase(
        "StringToHashBucketStrong", "each length", [each_length], buckets | {"key": [7, -9]}
    )
    for name, data in {"strings": TEXT, "rows": GRID, "numbers": np.eye(3)}.items():
        yield OpCase("Fingerprint", name, [data, "farmhash64"])


def cases(rng):
    for group in (editing(), splitting(), matching(), converting(), unicode(), hashing(rng)):
        yield from group
