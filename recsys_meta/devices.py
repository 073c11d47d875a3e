"""Where training runs: the CPU or a GPU, in one process or in those of `torchrun`."""

import atexit
import os
from typing import TypeVar

import numpy as np
import torch
import torch.distributed
from torch import Tensor

from recsys_meta.errors import UserError

Tasks = TypeVar("Tasks", Tensor, np.ndarray)


def choose_device(name: str = "auto") -> torch.device:
    """Under `torchrun`, this also joins the process group: NCCL on GPUs, Gloo on CPUs."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise UserError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    device = torch.device("cpu")
    if kind == "cuda":
        device = torch.device("cuda", int(number or os.environ.get("LOCAL_RANK", "0")))
        if device.index >= torch.cuda.device_count():
            raise UserError(f"PyTorch finds no GPU {device} on this machine: use the device cpu")
        torch.cuda.set_device(device)
    if process_count() > 1 and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if kind == "cuda" else "gloo")
        atexit.register(torch.distributed.destroy_process_group)
    return device


def process_count() -> int:
    return int(os.environ["WORLD_SIZE"]) if torch.distributed.is_torchelastic_launched() else 1


def process_rank() -> int:
    return int(os.environ["RANK"]) if torch.distributed.is_torchelastic_launched() else 0


def own_share(tasks: Tasks) -> Tasks:
    """This process's part of a batch that every process has drawn alike."""
    if len(tasks) % process_count():
        raise UserError(f"batch_size {len(tasks)} must be a multiple of the {process_count()} processes")
    return tasks[process_rank() :: process_count()]


def mean_over_processes(value: Tensor) -> float:
    if process_count() > 1:
        value = value.clone()
        torch.distributed.all_reduce(value)
    return value.item() / process_count()
