"""The files of a saved scorer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from recsys_meta.data.arrays import Items
from recsys_meta.discovery import by_name
from recsys_meta.inference.model import classic, starter
from recsys_meta.inference.model.ivf import IvfIndex
from recsys_meta.inference.model.runtime import OnnxSteps, Steps
from recsys_meta.inference.model.scorer import Codebook, Scorer
from recsys_meta.inference.model.upgrades import upgrade, with_live_links
from recsys_meta.inference.signals.base import Signal

CODEBOOK = "codebook.json"
SIGNALS = "signals.json"  # their names, in the order in which the steps read them


def save_scorer(scorer: Scorer, folder: Path) -> None:
    assert isinstance(scorer.steps, OnnxSteps | classic.ClassicSteps | starter.StarterSteps), (
        "export a network first"
    )
    (folder / "steps").mkdir(parents=True)
    for name, content in scorer.steps.files.items():
        (folder / "steps" / name).write_bytes(content)
    (folder / CODEBOOK).write_text(scorer.codebook.model_dump_json(), "utf-8")
    (folder / SIGNALS).write_text(json.dumps([signal.name for signal in scorer.signals]), "utf-8")
    items = {name: table for name, table in scorer.items._asdict().items() if table is not None}
    files = {"items": items | {"counts": scorer.counts}}
    files |= {signal.name: signal.tables() for signal in scorer.signals}
    if scorer.index:
        files["cells"] = {"cells": scorer.index.cell_numbers(scorer.item_count)}
    for name, tables in files.items():
        path = folder / f"{name}.safetensors"
        safetensors.numpy.save_file({key: np.ascontiguousarray(table) for key, table in tables.items()}, path)
        shutil.copymode(folder / CODEBOOK, path)  # safetensors lets only the owner read it


def load_scorer(folder: Path) -> Scorer:
    codebook = json.loads((folder / CODEBOOK).read_bytes())
    files = {path.stem: safetensors.numpy.load_file(path) for path in folder.glob("*.safetensors")}
    if (folder / SIGNALS).exists():
        names = json.loads((folder / SIGNALS).read_bytes())
    else:
        names = upgrade(codebook, files)
    kinds, items = by_name(Signal), files["items"]
    signals = tuple(kinds[name].of_tables(**files[name]) for name in names)
    scorer = Scorer(
        steps=_load_steps(folder / "steps"),
        codebook=Codebook.model_validate(codebook),
        items=Items(items["vectors"], items.get("keys")),
        counts=items["counts"],
        signals=with_live_links(signals),
    )
    if "cells" not in files:
        return scorer
    return replace(scorer, index=IvfIndex.of(files["cells"]["cells"], scorer.items.keys, scorer.features))


def _load_steps(folder: Path) -> Steps:
    if not (folder / classic.FILE).exists():
        return OnnxSteps({path.name: path.read_bytes() for path in folder.glob("*.onnx")})
    steps = classic.ClassicSteps(**safetensors.numpy.load_file(folder / classic.FILE))
    if (folder / starter.FILE).exists():
        tables: dict[str, Any] = safetensors.numpy.load_file(folder / starter.FILE)
        return starter.StarterSteps(steps, **tables)
    return steps
