"""Variables that our dependencies read when they load. Child processes inherit them."""

import os
import shutil
import sysconfig
from pathlib import Path


def prepare() -> None:
    """Runs when the package is imported, which is before any of its modules imports a dependency."""
    # By default ONNX Runtime writes a device id under the user's home, and uploads events to its maker.
    os.environ["ORT_DISABLE_TELEMETRY"] = os.getenv("ORT_DISABLE_TELEMETRY") or "1"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or a download describes this machine to the hub
    if not _can_compile():  # on a GPU, PyTorch would send some products to Triton, and fail there
        os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")


def _can_compile() -> bool:
    """Triton needs a C compiler and Python's headers."""
    compiler = os.getenv("CC") or shutil.which("gcc") or shutil.which("clang")
    return bool(compiler) and Path(sysconfig.get_path("include"), "Python.h").exists()
