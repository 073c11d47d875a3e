"""Reads text as blocks of numbered lines, without making a Python string of each."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa

from recsys_etl.files import HEAD
from recsys_meta.errors import UserError

LONGEST_LINE = 32 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
UTF8_LETTER = re.compile(
    rb"[\xc2-\xc5\xce-\xd1\xd7-\xd9][\x80-\xbf]|[\xe0-\xf0][\x80-\x9f\xa1-\xbf][\x80-\xbf]"
)


class Lines(NamedTuple):
    text: pa.StringArray  # each with its line end
    first: int  # counted from 1

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.first, self.first + len(self.text))

    @property
    def ends_abruptly(self) -> bool:
        return not self.text[-1].as_py().endswith("\n")

    def cut_off(self, name: str) -> UserError:
        return UserError(f"{name} is cut off in line {self.numbers[-1]}: export it again, or drop that line")


def read_lines(stream: io.BufferedReader, name: str, given: str | None, size: int) -> Iterator[Lines]:
    head, first, rest = stream.peek(), 1, b""
    encoding = given or _encoding(head)
    try:
        is_utf8, decoder = (
            "é".encode(encoding, "replace") == "é".encode(),
            codecs.getincrementaldecoder(encoding)(),
        )
        for block, more in pairwise(chain(iter(lambda: stream.read(size), b""), [b""])):
            if not given and encoding == "cp1252" and UTF8_LETTER.search(block):  # which it would garble
                raise _not_utf8(head, name, 1)
            data = rest + (block if is_utf8 else decoder.decode(block, not more).encode())
            cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1 if more else len(data)
            if len(rest := data[cut:]) > LONGEST_LINE:
                raise UserError(f"{name} has a line of over {LONGEST_LINE >> 20} MB: write a record a line")
            if whole := data[:cut].removeprefix(codecs.BOM_UTF8):
                yield (lines := Lines(_split(whole, name, first), first))
                first += len(lines.text)
    except UnicodeError:
        raise UserError(f"{name} is not all {encoding} text: give its real --encoding") from None
    except LookupError:
        raise UserError(f"{encoding!r} is no text encoding: try utf-8, utf-16 or windows-1252") from None


def _encoding(head: bytes) -> str:
    whole = head[: (head.rfind(b"\n") + 1) // 2 * 2] if len(head) == HEAD else head
    fits = charset_normalizer.from_bytes(whole, cp_isolation=ENCODINGS, threshold=np.inf, steps=1)
    return min((fit.encoding for fit in fits), key=ENCODINGS.index, default="utf_8")


def _split(data: bytes, name: str, first: int) -> pa.StringArray:
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    offsets = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1, len(data)]
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    try:
        return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers).cast(pa.string())
    except pa.ArrowInvalid:
        raise _not_utf8(data, name, first) from None


def _not_utf8(data: bytes, name: str, first: int) -> UserError:
    line = first + data.decode(errors="replace").partition("\ufffd")[0].count("\n")
    return UserError(f"{name} line {line} is not UTF-8: mend it, or give the file's --encoding")
