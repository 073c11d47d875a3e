"""Reads text as blocks of numbered lines, without making a Python string of each."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa

from recsys_etl.files import HEAD
from recsys_meta.errors import UserError

BLOCK = 8 << 20
LONGEST_LINE = 32 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Lines(NamedTuple):
    text: pa.StringArray  # each with its line end
    first: int  # counted from 1

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.first, self.first + len(self.text))

    @property
    def ends_abruptly(self) -> bool:
        return not self.text[-1].as_py().endswith("\n")


def encoding_of(stream: io.BufferedReader) -> str:
    head = stream.peek()
    whole_lines = head[: (head.rfind(b"\n") + 1) // 2 * 2] if len(head) == HEAD else head
    fits = charset_normalizer.from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=np.inf, steps=1)
    return min((fit.encoding for fit in fits), key=ENCODINGS.index, default="utf_8")


def read_lines(stream: io.BufferedReader, name: str, encoding: str | None) -> Iterator[Lines]:
    encoding = encoding or encoding_of(stream)
    first, rest = 1, b""
    try:
        blocks = _utf8_blocks(stream, encoding)
        block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        while block:
            following = next(blocks, b"")
            data = _with_line_feeds(rest + block, following)
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            offsets = np.r_[0, ends] if following or data.endswith(b"\n") else np.r_[0, ends, len(data)]
            if len(offsets) > 1:
                yield Lines(_text(data, offsets, name, first), first)
            first, rest, block = first + len(offsets) - 1, data[offsets[-1] :], following
            if len(rest) > LONGEST_LINE:
                raise UserError(f"{name} line {first} is over {LONGEST_LINE >> 20} MB: write a record a line")
    except UnicodeError:
        raise UserError(f"{name} is not all {encoding} text: give its real --encoding") from None
    except LookupError:
        raise UserError(f"{encoding!r} is no text encoding: try utf-8, utf-16 or windows-1252") from None


def _utf8_blocks(stream: io.BufferedReader, encoding: str) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(BLOCK), b"")
    is_utf8 = "é".encode(encoding, "replace") == "é".encode()
    return blocks if is_utf8 else map(str.encode, codecs.iterdecode(blocks, encoding))


def _with_line_feeds(data: bytes, following: bytes) -> bytes:
    if b"\r" not in data:
        return data
    if following.startswith(b"\n"):
        data = data.removesuffix(b"\r")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _text(data: bytes, offsets: np.ndarray, name: str, first: int) -> pa.StringArray:
    text = pa.StringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)
    )
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        line = first + data.decode(errors="replace").partition("\ufffd")[0].count("\n")
        raise UserError(
            f"{name} line {line} is not UTF-8: give its --encoding, such as windows-1252"
        ) from None
    return text
