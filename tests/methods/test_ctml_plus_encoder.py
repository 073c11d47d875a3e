"""A sentence encoder places items by what their texts mean. The test builds its own, which knows synonyms."""

import shutil

import numpy as np
import onnx
import pyarrow as pa
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from recsys_meta import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.generated_shop import RANGES, generate_shop
from recsys_meta.errors import UserError
from recsys_meta.inference.signals.base import ItemChange
from recsys_meta.inference.signals.content import TO_NEW, Content
from recsys_meta.inference.signals.encoder import SentenceEncoder
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import count_tables
from recsys_meta.methods.ctml_plus.interactions import Interactions

EVENTS, ITEMS = generate_shop(150)
FAMILIES = np.array([RANGES.index(title.split()[1]) for title in ITEMS["title"].to_pylist()])
# Each item has a word that no other has, and the last few words are for items still to come.
WORDS = [f"w{number}" for number in range(len(ITEMS) + len(RANGES))]
WORD_FAMILIES = np.r_[FAMILIES, np.arange(len(RANGES))]
NOISE = np.random.default_rng(0).normal(0, 0.1, (len(WORDS), len(RANGES)))
SYNONYMS = np.eye(len(RANGES))[WORD_FAMILIES] + NOISE


def write_encoder(folder, word_vectors):
    (folder / "onnx").mkdir(parents=True)
    vocabulary = {word: number for number, word in enumerate(["unknown", *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(folder / "tokenizer.json")
    table = np.pad(word_vectors, [(1, 0), (0, 0)], constant_values=1).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["vectors"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("vectors", TensorProto.FLOAT, [None, None, None])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "onnx" / "model.onnx")
    return str(folder)


def content_of(titles, **settings):
    items = titles and pa.table({"item_id": ITEMS["item_id"], "title": titles})
    data = TrainingData.of(Dataset.from_frames(EVENTS, items))
    fold = count_tables(data, Interactions.of(data), CtmlPlusConfig.of(settings), with_successors=False)
    rows = [ITEMS["item_id"].to_pylist().index(item) for item in data.catalogue["item_id"].to_pylist()]
    return fold.content, fold.counts, FAMILIES[rows]


def test_a_text_is_the_mean_of_its_tokens_whatever_it_is_batched_with(tmp_path):
    encoder = SentenceEncoder.named(write_encoder(tmp_path, SYNONYMS))
    texts = [np.arange(length % 7 + 1) + length for length in range(70)]
    vectors = encoder.embed([" ".join(WORDS[at] for at in text) for text in texts])
    np.testing.assert_allclose(vectors, [SYNONYMS[text].mean(0) for text in texts], atol=1e-5)


def test_a_stored_model_places_an_added_item_by_a_word_that_it_never_saw(tmp_path):
    folder = write_encoder(tmp_path / "encoder", SYNONYMS)
    content, counts, families = content_of(WORDS[: len(ITEMS)], encoder=folder)
    shutil.rmtree(folder)
    stored = Content.of_tables(**safetensors.numpy.load(safetensors.numpy.save(content.tables())))

    added = len(families) + np.arange(len(RANGES))
    cells = [{"title": word} for word in WORDS[len(ITEMS) :]]
    changed = stored.with_items(ItemChange(added, cells, np.pad(counts, (0, len(added)))))
    for family, row in enumerate(added):
        nearest = changed.cosines(np.array([row]), np.arange(len(families)))[0].argsort()[-5:]
        assert (families[nearest] == family).all()
        assert row in changed.links.targets[changed.links.rows[nearest[-1]], TO_NEW]


def test_an_encoder_that_misleads_is_left_out_unless_it_is_given_a_weight(tmp_path):
    folder = write_encoder(tmp_path, NOISE)
    titles = [f"{word} {RANGES[family]}" for word, family in zip(WORDS, FAMILIES, strict=False)]
    assert content_of(titles, encoder=folder)[0].terms.encoder is None
    assert content_of(titles, encoder=folder, encoder_weight=1)[0].terms.encoder


def test_an_encoder_that_cannot_be_used_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"onnx/model\.onnx and tokenizer\.json"):
        SentenceEncoder.named(str(tmp_path))
    folder = write_encoder(tmp_path, SYNONYMS)
    with pytest.raises(UserError, match="no item has a title"):
        content_of(None, encoder=folder)
    with pytest.raises(UserError, match="needs words=true"):
        CtmlPlusConfig.of({"encoder": folder, "words": False})
    (tmp_path / "onnx" / "model.onnx").write_text("damaged")
    with pytest.raises(UserError, match="cannot use the encoder"):
        SentenceEncoder.named(folder)
