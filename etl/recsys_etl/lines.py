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
UTF8_LETTER = re.compile(rb"[\xc2-\xc5\xce-\xd1\xd7-\xd9][\x80-\xbf]|[\xe0-\xf0][\x80-\xbf]{2}")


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
        return UserError(
            f"{name} is cut off in line {self.numbers[-1]}: export it again, or remove that line"
        )


def read_lines(stream: io.BufferedReader, name: str, encoding: str | None, size: int) -> Iterator[Lines]:
    first, rest, encoding = 1, b"", encoding or _encoding(stream.peek())
    try:
        blocks: Iterator[bytes] = iter(lambda: stream.read(size), b"")
        if "é".encode(encoding, "replace") != "é".encode():
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding))
        for block, more in pairwise(chain(blocks, [b""])):
            data = rest + block
            cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1 if more else len(data)
            if len(rest := data[cut:]) > LONGEST_LINE:
                raise UserError(f"{name} has a line of over {LONGEST_LINE >> 20} MB: write a record a line")
            if whole := data[:cut].removeprefix(codecs.BOM_UTF8):
                yield (lines := Lines(_split(whole, name, first), first))
                first += len(lines.text)
    except (UnicodeError, LookupError) as error:
        cause = (
            f"{name} is not all {encoding}"
            if isinstance(error, UnicodeError)
            else f"{encoding!r} is no text encoding"
        )
        raise UserError(f"{cause}: give the file's real --encoding") from None


def _encoding(head: bytes) -> str:
    """Windows-1252 would garble UTF-8, so it is not on offer for a file that holds some."""
    whole = head[: (head.rfind(b"\n") + 1) // 2 * 2] if len(head) == HEAD else head
    offered = ENCODINGS[:-1] if UTF8_LETTER.search(whole) else ENCODINGS
    fits = charset_normalizer.from_bytes(whole, cp_isolation=offered, threshold=np.inf, steps=1)
    return min((fit.encoding for fit in fits), key=ENCODINGS.index, default="utf_8")


def _split(data: bytes, name: str, first: int) -> pa.StringArray:
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    offsets = np.r_[0, ends, len(data)].astype(np.int32)
    text = pa.StringArray.from_buffers(len(ends) + 1, pa.py_buffer(offsets), pa.py_buffer(data))
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        line = first + data.decode(errors="replace").partition("\ufffd")[0].count("\n")
        raise UserError(f"{name} line {line} is not UTF-8: mend it, or give the file's --encoding") from None
    return text
