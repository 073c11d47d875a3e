"""The state of an unfinished run, kept in one file so that the run can go on after an interrupt."""

import uuid
from collections import defaultdict
from pathlib import Path

import safetensors.torch
from pydantic import TypeAdapter
from torch import Tensor

from recsys_meta.errors import UserError
from recsys_meta.inference.model.card import EpochLog

LOGS = TypeAdapter(list[EpochLog])

Parts = dict[str, dict[str, Tensor]]  # named tensors, by part: the weights, the optimiser's moments, ...


def save_checkpoint(path: Path, parts: Parts, logs: list[EpochLog]) -> None:
    tensors = {
        f"{part}/{name}": tensor.detach().cpu().contiguous().clone()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(safetensors.torch.save(tensors, {"logs": LOGS.dump_json(logs).decode()}))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_checkpoints(folder: Path, run: str) -> None:
    for stage in ("fit", "refit"):
        (folder / f"{run}.{stage}").unlink(missing_ok=True)


def load_checkpoint(path: Path) -> tuple[Parts, list[EpochLog]]:
    parts: Parts = defaultdict(dict)
    try:
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, name = key.split("/", 1)
                parts[part][name] = file.get_tensor(key).clone()
            return parts, LOGS.validate_json(file.metadata()["logs"])
    except safetensors.SafetensorError:
        raise UserError(f"the checkpoint {path} is damaged: delete it to start the run anew") from None
