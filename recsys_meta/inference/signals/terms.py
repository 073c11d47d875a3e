"""An item as TF-IDF terms: the words of its title and texts, its fields' values, and its vectors.

With a sentence encoder, what its texts mean is one more vector.
"""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.data.sparse import as_matrix
from recsys_meta.errors import UserError
from recsys_meta.inference.signals.encoder import SentenceEncoder
from recsys_meta.schema import ITEM_ID, TITLE

MOST_WORDS = 100_000
LONGEST_TEXT = 2_000  # characters that are read of one text
SHORT_TEXT = 20  # words. In one no longer than this, such as a title, each two in a row are also a term
USUAL_TEXT = 8  # words. Those of a longer text count less, or a description would drown out the title
STEM = 6  # letters that are kept of a word, which drops most endings in any language
# A short text has too few words to match by, so the pieces of its words are terms too. They join compounds,
# spellings and related languages. Of 3 to 5 letters, 5 did as well as any, and makes the fewest terms.
PIECE = 5
PIECE_WEIGHT = 0.7
# Scripts without spaces: Thai and Lao, Myanmar, Khmer, kana, Chinese characters and Hangul.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
ACCENTS = re.compile("[\u0300-\u036f]")
WORD = re.compile(
    rf"(?=([{UNSPACED}]{{2}}))"  # each pair of unspaced characters, overlapping
    rf"|(?<![{UNSPACED}])([{UNSPACED}])(?![{UNSPACED}])"  # one that stands alone
    rf"|((?:[^\W_{UNSPACED}]|[\u0900-\u0dff]){{2,}})"  # any other word, with the vowel signs of Indic scripts
)
# A vector's terms are the `NEAREST` of the *anchors*, which are some other items' vectors.
NEAREST = 24
FEWEST_ANCHORS = 512
ITEMS_PER_ANCHOR = 256  # where that gives more
ROWS_AT_ONCE = 8_192
MEANING = ""  # names the encoder's vector among the vector fields, as no field can


def words_of(text: str) -> list[str]:
    """Scripts without spaces give each pair of neighbouring characters.

    >>> words_of("Teacups, 2 Café-crème 東京タワー")
    ['teacups', 'cafe', 'creme', '東京', '京タ', 'タワ', 'ワー']
    """
    text = text[:LONGEST_TEXT].casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return [pair or sign or word for pair, sign, word in WORD.findall(text)]


@dataclass(frozen=True)
class Terms:
    """The columns are the words, the fields' values, and each vector field's anchors."""

    texts: list[str]  # the fields whose words are read
    words: list[str]  # and phrases and pieces
    values: Vocabulary  # of the whole catalogue
    anchors: dict[str, np.ndarray]  # by vector field: its mean, and then the anchors' directions from there
    idf: np.ndarray  # [terms]
    encoder: SentenceEncoder | None = None  # the anchors of its vectors are the last columns

    @classmethod
    def of(cls, data: TrainingData, encoder: SentenceEncoder | None = None) -> tuple[Self, sparse.csr_array]:
        """Also returns what `encode` makes of the catalogue and its BLANK row."""
        items: list[Mapping[str, Any]] = [*data.catalogue.to_pylist(), {}]
        fields = data.fields
        values = Vocabulary.fit(fields, data.catalogue)
        texts = [TITLE, *(field.name for field in fields if field.kind == "text")]
        anchors = {field.name: _anchors(items, field.name) for field in fields if field.kind == "vector"}
        if encoder:
            items = _with_meanings(items, texts, encoder)
            if all(item[MEANING] is None for item in items):
                raise UserError("no item has a title or a text for the encoder to read", "encoder")
            anchors[MEANING] = _anchors(items, MEANING)
        said = [word_weights(item, texts) for item in items]
        words = _vocabulary(said)
        width = len(words) + values.size + sum(len(table) - 1 for table in anchors.values())
        counts = cls(texts, words, values, anchors, np.ones(width, np.float32))._count(items, said)
        idf = np.log((len(items) + 1) / (np.bincount(counts.indices, minlength=width) + 1), dtype=np.float32)
        terms = cls(texts, words, values, anchors, idf + 1, encoder)
        return terms, terms._weighed(counts)

    def encode(self, items: Sequence[Mapping[str, Any]]) -> sparse.csr_array:
        """[items, terms], each row of length 1, or 0 where nothing is known."""
        if self.encoder:
            items = _with_meanings(items, self.texts, self.encoder)
        return self._weighed(self._count(items, [word_weights(item, self.texts) for item in items]))

    def with_encoder_weight(self, matrix: sparse.csr_array, weight: float) -> tuple[Self, sparse.csr_array]:
        """These terms and their encoded items, with the encoder's terms counting `weight` times as much."""
        scales = np.ones_like(self.idf)
        scales[1 - len(self.anchors[MEANING]) :] = weight
        return replace(self, idf=self.idf * scales), _unit_rows((matrix * scales).tocsr())

    @cached_property
    def is_phrase(self) -> np.ndarray:
        """[terms]"""
        return np.isin(np.arange(len(self.idf)), [at for at, word in enumerate(self.words) if " " in word])

    @cached_property
    def columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.words)}

    def _count(self, items: Sequence[Mapping[str, Any]], said: list[dict[str, float]]) -> sparse.csr_array:
        columns = np.array([self.columns.get(word, -1) for own in said for word in own], int)
        counts = np.array([count for own in said for count in own.values()], np.float32)
        rows = np.arange(len(said)).repeat([len(own) for own in said])
        is_known = columns >= 0
        entries = counts[is_known], (rows[is_known], columns[is_known])
        vectors = [_near(items, name, table) for name, table in self.anchors.items()]
        codes = self.values.encode_all(items)
        values = as_matrix(codes, (codes != MISSING).astype(np.float32), self.values.size)
        return sparse.hstack(
            [sparse.csr_array(entries, (len(said), len(self.words))), values, *vectors], "csr"
        )

    def _weighed(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data *= self.idf[counts.indices]
        return _unit_rows(counts)

    def tables(self) -> dict[str, np.ndarray]:
        names = json.dumps([self.texts, self.words, self.values.model_dump(), list(self.anchors)]).encode()
        anchors = {f"anchors{at}": table for at, table in enumerate(self.anchors.values())}
        encoder = {"graph": self.encoder.graph, "tokenizer": self.encoder.tokenizer} if self.encoder else {}
        return {"names": np.frombuffer(names, np.uint8), "idf": self.idf, **anchors, **encoder}

    @classmethod
    def of_tables(cls, names: np.ndarray, idf: np.ndarray, **tables: np.ndarray) -> Self:
        texts, words, values, vectors = json.loads(names.tobytes())
        return cls(
            texts,
            words,
            Vocabulary(**values),
            {name: tables[f"anchors{at}"] for at, name in enumerate(vectors)},
            idf,
            SentenceEncoder(tables["graph"], tables["tokenizer"]) if MEANING in vectors else None,
        )


def _texts_of(item: Mapping[str, Any], names: list[str]) -> list[str]:
    """An item without a title shows its id, which says nothing."""
    return [text for name in names if (text := item.get(name)) and text != item.get(ITEM_ID)]


def _with_meanings(
    items: Sequence[Mapping[str, Any]], texts: list[str], encoder: SentenceEncoder
) -> list[Mapping[str, Any]]:
    """Each item that has a text also gets the encoder's vector of it."""
    joined = [". ".join(_texts_of(item, texts))[:LONGEST_TEXT] for item in items]
    distinct = list(dict.fromkeys(filter(None, joined)))
    vectors = dict(zip(distinct, _directions(encoder.embed(distinct)), strict=True)) if distinct else {}
    return [{**item, MEANING: vectors.get(text)} for item, text in zip(items, joined, strict=True)]


def word_weights(item: Mapping[str, Any], texts: list[str]) -> dict[str, float]:
    """How much each stem, phrase and piece of a word counts."""
    said: dict[str, float] = {}
    for words in map(words_of, _texts_of(item, texts)):
        is_short = len(words) <= SHORT_TEXT
        share = (1 + len(words) / USUAL_TEXT) ** -0.5
        if is_short:
            said |= dict.fromkeys(chain.from_iterable(map(pieces_of, words)), PIECE_WEIGHT * share)
        stems = [word[:STEM] for word in words]
        phrases = map(" ".join, pairwise(stems)) if is_short else ()
        for term, count in Counter(chain(stems, phrases)).items():
            said[term] = said.get(term, 0) + share * (1 + math.log(count))
    return said


@lru_cache(MOST_WORDS)
def pieces_of(word: str) -> tuple[str, ...]:
    """Each starts with a mark that no word has.

    >>> pieces_of("teapot"), pieces_of("ox")
    (('#<teap', '#teapo', '#eapot', '#apot>'), ('#<ox>',))
    """
    bounded = f"<{word}>"
    return tuple(f"#{bounded[at : at + PIECE]}" for at in range(max(1, len(bounded) - PIECE + 1)))


def _vocabulary(said: list[dict[str, float]]) -> list[str]:
    """The commonest terms. A phrase or a piece is kept only if two items have it."""
    commonest = Counter(chain.from_iterable(said)).most_common()
    return [term for term, items in commonest if items > 1 or not (" " in term or "#" in term)][:MOST_WORDS]


def _anchors(items: Sequence[Mapping[str, Any]], name: str) -> np.ndarray:
    vectors = [item[name] for item in items if item.get(name) is not None]
    count = max(FEWEST_ANCHORS, len(vectors) // ITEMS_PER_ANCHOR)
    picked = np.random.default_rng(0).permutation(len(vectors))[:count]
    sample = np.array([vectors[at] for at in picked], np.float32)
    mean = sample.mean(0)
    return np.vstack([mean, _directions(sample - mean)])


def _near(items: Sequence[Mapping[str, Any]], name: str, table: np.ndarray) -> sparse.csr_array:
    """[items, anchors]: by how much the nearest anchors are nearer than the next, scaled as words are."""
    mean, anchors = table[0], table[1:]
    parts = []
    count = min(NEAREST, len(anchors) // 4 + 1, len(anchors) - 1)
    for at in range(0, len(items), ROWS_AT_ONCE):
        given = (item.get(name) for item in items[at : at + ROWS_AT_ONCE])
        vectors = np.array([mean if vector is None else vector for vector in given], np.float32)
        cosines = _directions(vectors - mean) @ anchors.T
        nearest = np.argsort(-cosines)[:, : count + 1]
        cosines = np.take_along_axis(cosines, nearest, 1)
        leads = NEAREST**0.5 * _directions(np.sqrt(cosines[:, :-1] - cosines[:, -1:]))
        parts.append(as_matrix(nearest[:, :-1], leads.astype(np.float32), len(anchors)))
    return sparse.vstack(parts, "csr")


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """In place."""
    lengths = np.sqrt(matrix.power(2).sum(1))
    matrix.data /= lengths.repeat(np.diff(matrix.indptr))
    return matrix


def _directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
