"""Finds the classes of a folder, so that a new source, rule or signal needs only its own file."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

Base = TypeVar("Base")


def by_name(base: type[Base]) -> dict[str, type[Base]]:
    """The subclasses of `base` that have a `name`. Every module beside that of `base` is looked into."""
    _import_folder(base.__module__.rpartition(".")[0])
    found, unseen = {}, base.__subclasses__()
    while unseen:
        kind = unseen.pop()
        unseen += kind.__subclasses__()
        if "name" in vars(kind):
            found[vars(kind)["name"]] = kind
    return dict(sorted(found.items()))


@cache
def _import_folder(package: str) -> None:
    for module in iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
