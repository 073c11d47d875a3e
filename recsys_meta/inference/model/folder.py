"""The files of a saved model."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic_core import to_json

from recsys_meta import storage
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.model.card import ModelCard
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.model.scorer_files import load_scorer, save_scorer
from recsys_meta.inference.model.upgrades import id_aliases
from recsys_meta.schema import ITEM_ID


def read_model(folder: Path) -> tuple[ModelCard, Catalogue, Scorer, Callable[[], Scorer]]:
    """The last part gives the held-out scorer, which is read when first needed."""
    card = _read_card(folder)
    listed, filtered = folder / "withdrawn.json", folder / "filter.json"
    withdrawn = storage.read_json(listed, list[str]) if listed.exists() else []
    items = pq.read_table(folder / "items.parquet")
    catalogue = Catalogue.of(card.dataset, items, withdrawn)
    catalogue.aliases = id_aliases(items[ITEM_ID])
    if filtered.exists():
        catalogue = catalogue.with_filter(storage.read_json(filtered, dict[str, Any]))
    scorer = load_scorer(folder / "served")
    if not (folder / "held_out").exists():
        return card, catalogue, scorer, lambda: scorer
    return card, catalogue, scorer, cache(partial(_read_held_out, folder, card))


def write_model(
    folder: Path, card: ModelCard, catalogue: Catalogue, scorer: Scorer, held_out: Callable[[], Scorer]
) -> None:
    with storage.writing(folder, "model") as draft:
        (draft / "card.json").write_text(card.model_dump_json(indent=1), "utf-8")
        if catalogue.withdrawn:
            (draft / "withdrawn.json").write_bytes(to_json(sorted(catalogue.withdrawn)))
        if catalogue.where:
            (draft / "filter.json").write_bytes(to_json(catalogue.where))
        pq.write_table(catalogue.table, draft / "items.parquet", compression="zstd")
        save_scorer(scorer, draft / "served")
        if held_out() is not scorer:
            save_scorer(held_out(), draft / "held_out")


def _read_card(folder: Path) -> ModelCard:
    storage.verify(folder, "model")
    return storage.read_json(folder / "card.json", ModelCard)


def _read_held_out(folder: Path, card: ModelCard) -> Scorer:
    if _read_card(folder).training != card.training:
        raise UserError(f"{folder} now holds another model: load it again")
    return load_scorer(folder / "held_out")
