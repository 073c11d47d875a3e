"""Finds items by the words of their titles and descriptions, however those are written."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.patched import Patched
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.request import read_text
from recsys_meta.inference.signals.terms import LONGEST_TEXT, UNSPACED
from recsys_meta.schema import ITEM_ID, TITLE

MOST_WORDS = 12  # read from a search, and pairs of characters from one word
ENOUGH_PAIRS = 0.6  # of a phrase in a script without spaces
SCRIPTS = re.compile(rf"[{UNSPACED}]+|[^\s{UNSPACED}]+")
IS_UNSPACED = re.compile(rf"[{UNSPACED}]").match
# What a title may end with, and still be matched exactly: a year, another name, or its article.
ENDING = r"(?i:, (the|an?|l[aeo]s?|el|il|der|die|das|l'))?(\s*(\([^()]*\)|\[[^\[\]]*\]))*\s*$"
ARTICLE = "^ (the|an?) "
STROKED = re.compile(r"LATIN SMALL LETTER (?:DOTLESS )?([A-Z])(?: WITH .*)?")
LETTERS: dict[int, str | None] = {
    **{
        code: letter[1].lower()
        for code in range(0x80, 0x2B0)
        if (letter := STROKED.fullmatch(unicodedata.name(chr(code), "")))
    },
    **{ord(letter): spelt for letter, spelt in {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ə": "e"}.items()},
    **{code: chr(code - 0x60) for code in range(0x30A1, 0x30F7)},  # katakana as hiragana
    # Accents, the vowel points of Hebrew and Arabic, and letters that stand for apostrophes.
    **dict.fromkeys([*range(0x300, 0x370), *range(0x591, 0x5BE), *range(0x64B, 0x660), *range(0x2B9, 0x2C0)]),
}


def search(catalogue: Catalogue, text: str, counts: np.ndarray, k: int) -> np.ndarray:
    """Up to k rows on offer. The closer kind of match comes first, and within a kind the most rated."""
    allowed, found = catalogue.allowed(), np.empty(0, int)
    for rows in _matches(catalogue, read_text(text, "text").strip()):
        rows = rows[~np.isin(rows, found)]
        rows = rows if allowed is None else rows[allowed[rows]]
        found = np.r_[found, rows[np.argsort(-counts[rows], kind="stable")[: k - len(found)]]]
        if len(found) == k:
            break
    return found


def holding(texts: list[str], text: str) -> np.ndarray:
    """bool [texts]: which hold every word of a search."""
    return _Texts(pa.array(texts, pa.string())).hold(_words(text))


def _matches(catalogue: Catalogue, text: str) -> Iterator[np.ndarray]:
    """Rows, for each kind of match from the closest."""
    if not text:
        yield np.arange(len(catalogue))
        return
    titles, words = catalogue.columns[TITLE], _words(text)
    by_id = np.array(catalogue.rows_of([text], ITEM_ID), int)
    if not words:  # it is all signs, as in the title "$"
        yield np.flatnonzero(_where(titles, lambda part: part.hold_literally(text)))
        yield by_id
        return
    rows = np.flatnonzero(_where(titles, lambda part: part.hold(words)))
    asked = _Texts(pa.array([text]))

    def among(test: Callable[[_Texts], np.ndarray]) -> np.ndarray:
        return rows[_where(titles, test)[rows]]

    literal = among(lambda part: part.hold_literally(text))
    whole = among(lambda part: np.asarray(pc.equal(part.joined, asked.joined[0])))
    named = among(lambda part: np.asarray(pc.equal(part.names, asked.names[0])))
    yield np.intersect1d(np.union1d(whole, named), literal)
    yield whole
    yield named
    yield among(lambda part: _all(part.cores, words, " {} "))
    yield by_id
    yield among(lambda part: _all(part.spaced, words, " {}"))
    yield rows
    prose = [catalogue.columns[name] for name in catalogue.prose]
    found = np.ones(len(catalogue), bool)
    for word in words:
        found &= np.logical_or.reduce([_mentions(column, word) for column in (titles, *prose)])
    yield np.flatnonzero(found)


def _where(column: Patched, test: Callable[["_Texts"], np.ndarray]) -> np.ndarray:
    return column.map(test, _Texts)


def _mentions(column: Patched, word: str) -> np.ndarray:
    """bool [items]: a word starts so or, in a script without spaces, most pairs of its characters occur."""
    if not IS_UNSPACED(word):
        return _where(column, lambda part: _all(part.spaced, [word], " {}"))
    pairs = [word[at : at + 2] for at in range(max(1, len(word) - 1))][:MOST_WORDS]
    return _where(column, lambda part: np.mean([part.hold([pair]) for pair in pairs], 0) >= ENOUGH_PAIRS)


class _Texts:
    """Part of a column, in the forms that are searched."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = pc.utf8_slice_codeunits(texts.cast(pa.string()).fill_null(""), 0, LONGEST_TEXT)

    @cached_property
    def spaced(self) -> pa.Array:
        return _plain(self._texts)

    @cached_property
    def joined(self) -> pa.Array:
        """Without spaces, so that "spiderman" and "spider man" find each other."""
        return _joined(self.spaced)

    @cached_property
    def cores(self) -> pa.Array:
        return _plain(pc.replace_substring_regex(self._texts, f"^(.+?){ENDING}", r"\1", max_replacements=1))

    @cached_property
    def names(self) -> pa.Array:
        """The same for "Matrix, The (1999)" and "The Matrix" alike."""
        return _joined(pc.replace_substring_regex(self.cores, ARTICLE, ""))

    def hold(self, words: list[str]) -> np.ndarray:
        return _all(self.joined, words, "{}")

    def hold_literally(self, text: str) -> np.ndarray:
        return np.asarray(pc.match_substring(self._texts, text, ignore_case=True))


def _all(texts: pa.Array, words: list[str], pattern: str) -> np.ndarray:
    found = np.ones(len(texts), bool)
    for word in words:
        found &= np.asarray(pc.match_substring(texts, word if IS_UNSPACED(word) else pattern.format(word)))
    return found


def _words(text: str) -> list[str]:
    return SCRIPTS.findall(_plain(pa.array([text]))[0].as_py())[:MOST_WORDS]


def _joined(texts: pa.Array) -> pa.Array:
    return pc.replace_substring(texts, " ", "")


def _plain(texts: pa.Array) -> pa.Array:
    """In lower case, without accents, apostrophes or signs, and with one space around each word."""
    foreign = pc.invert(pc.string_is_ascii(texts))
    spelt = pa.array((_spelt(text.as_py()) for text in texts.filter(foreign)), pa.string())
    texts = pc.ascii_lower(pc.replace_with_mask(texts, foreign, spelt))
    texts = pc.replace_substring(pc.replace_substring_regex(texts, "['`\u2018\u2019]", ""), "&", " and ")
    return pc.replace_substring_regex(pc.binary_join_element_wise("", texts, "", " "), r"[^\pL\pN\pM]+", " ")


def _spelt(text: str) -> str:
    """
    >>> _spelt("Łódź, Straße, Ærø")
    'lodz, strasse, aero'
    """
    letters = unicodedata.normalize("NFKD", text.replace("\u00b4", "")).casefold().translate(LETTERS)
    return unicodedata.normalize("NFC", letters)
