"""Finds the classes of a folder, so that a new source, rule or signal needs only its own file."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

Base = TypeVar("Base")


def subclasses(base: type[Base]) -> list[type[Base]]:
    """Every module beside that of `base` is looked into."""
    _import_folder(base.__module__.rpartition(".")[0])
    found, unseen = [], base.__subclasses__()
    while unseen:
        found.append(kind := unseen.pop())
        unseen += kind.__subclasses__()
    return sorted(found, key=lambda kind: kind.__name__)


def by_name(base: type[Base]) -> dict[str, type[Base]]:
    """Those of the subclasses that have a `name`."""
    return {vars(kind)["name"]: kind for kind in subclasses(base) if "name" in vars(kind)}


@cache
def _import_folder(package: str) -> None:
    for module in iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
