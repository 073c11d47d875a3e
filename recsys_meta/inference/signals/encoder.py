"""A pretrained sentence encoder, which gives texts of like meaning like vectors, whatever their words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import onnxruntime

from recsys_meta.errors import UserError

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

GRAPH, TOKENIZER = "onnx/model.onnx", "tokenizer.json"  # where Hugging Face's repositories keep them
MOST_TOKENS = 128  # that are read of one text
TEXTS_AT_ONCE = 32


@dataclass(frozen=True)
class SentenceEncoder:
    """It holds its two files, and is stored with the model. So serving needs no network."""

    graph: np.ndarray  # uint8
    tokenizer: np.ndarray  # uint8

    @classmethod
    def named(cls, name: str) -> Self:
        """From a folder, or else from the Hugging Face repository of that name."""
        try:
            encoder = cls(*(np.fromfile(_path(name, file), np.uint8) for file in (GRAPH, TOKENIZER)))
            encoder.embed(["Does it run?"])
        except Exception as error:  # ONNX Runtime's and the tokenizer's have no narrower base
            raise UserError(
                f"cannot use the encoder {name}. It must be a folder or a Hugging Face repository "
                f"with {GRAPH} and {TOKENIZER}: {error}",
                "encoder",
            ) from error
        return encoder

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width]: the mean of each text's token vectors. It takes at least one text."""
        by_length = np.argsort([len(text) for text in texts])  # so that little is padding
        batches = np.split(by_length, range(TEXTS_AT_ONCE, len(texts), TEXTS_AT_ONCE))
        vectors = np.vstack([self._embed_batch([texts[at] for at in batch]) for batch in batches])
        return vectors[by_length.argsort()]

    def _embed_batch(self, texts: list[str]) -> np.ndarray:
        encoded = self._tokenizer.encode_batch(texts)
        tokens = np.array([text.ids for text in encoded], np.int64)
        mask = np.array([text.attention_mask for text in encoded], np.int64)
        offered = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
        inputs = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
        token_vectors = self._session.run(None, inputs)[0]  # [texts, tokens, width]
        shares = (mask / mask.sum(1, keepdims=True).clip(min=1)).astype(np.float32)
        return np.einsum("nt,ntw->nw", shares, token_vectors)

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(self.graph.tobytes(), providers=["CPUExecutionProvider"])

    @cached_property
    def _tokenizer(self) -> "CompiledTokenizer":
        from tokenizers import Padding, Tokenizer, Truncation  # few models have an encoder

        tokenizer = Tokenizer.from_str(self.tokenizer.tobytes().decode())
        tokenizer.truncation = Truncation(MOST_TOKENS)
        tokenizer.padding = Padding()
        return tokenizer.compile()


def _path(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download  # only training needs it

    return Path(hf_hub_download(name, file))
