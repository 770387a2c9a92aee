"""Reading a file, binary or text, as one of the schema's messages."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tensorplug import Error

from .detection import HEAD_SIZE, decode_text, is_text
from .opening import damaged, open_part
from .schema import message_class, pool
from .wire import ROUTES, read_without_weights


def parse(kind: str, data: bytes) -> Any:
    """Parse a message of the lean schema."""
    try:
        return message_class(kind).FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise Error(f"a {kind} in it cannot be parsed") from None


def read_message(path: Path, kind: str) -> tuple[Any, list[bytes]]:
    """Return a file's message, in the lean schema, and the contents lifted out of its tensors."""
    lifted: list[bytes] = []
    with open_part(path) as file:
        textual = is_text(file.read(HEAD_SIZE))
        file.seek(0)
        source = io.BytesIO(_text_to_binary(path, kind, file.read())) if textual else file
        size = source.seek(0, io.SEEK_END)
        source.seek(0)
        try:
            return parse(kind, read_without_weights(source, size, ROUTES[kind], lifted)), lifted
        except Error as error:
            raise damaged(path, error) from None


def _text_to_binary(path: Path, kind: str, data: bytes) -> bytes:
    from google.protobuf import text_format

    # Bytes that are not UTF-8 may stand bare in a string; Python's parser wants them escaped.
    text = re.sub("[\udc80-\udcff]", lambda byte: f"\\{ord(byte[0]) - 0xDC00:o}", decode_text(data))
    message = message_class(kind, lean=False)()
    try:
        # A GraphDef's schema is whole, so an unknown field there is a slip of the hand.
        text_format.Parse(
            text, message, allow_unknown_field=kind != "GraphDef", descriptor_pool=pool(False)
        )
    except RecursionError:
        raise Error(f"{path} is nested too deeply to be a {kind}.") from None
    except (text_format.Error, ValueError, OverflowError, TypeError) as error:
        where = re.match(r"(\d+):(\d+) : (?:'.*': )?(.*)", str(error), re.DOTALL)
        problem = f"line {where[1]}, column {where[2]}: {where[3]}" if where else str(error)
        raise Error(f"{path} is truncated, or not a valid text {kind}: {problem[:300]}") from None
    serialized: bytes = message.SerializeToString()
    return serialized
