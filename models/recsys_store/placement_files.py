"""The file of placements that a team keeps in git: an object of placements by name, in JSON or TOML."""

import json
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recsys_meta.errors import UserError
from recsys_meta.inference.placement import Placement


def read_placements(path: Path) -> dict[str, Placement]:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".toml"):
        raise UserError(f"cannot read {path}: name a file that ends in .json or .toml", "file")
    try:
        text = path.read_text("utf-8-sig")
        content = tomllib.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise UserError(f"cannot read {path}: {error}", "file") from None
    if not isinstance(content, dict) or not all(isinstance(each, dict) for each in content.values()):
        raise UserError(f'{path} must hold placements by name, such as {{"home": {{"k": 8}}}}', "file")
    placements = {}
    for name, given in content.items():
        try:
            placements[name] = Placement.of(given)
        except UserError as error:
            raise UserError(f"{name}: {error}", error.field) from None
    return placements


def as_json(placements: Mapping[str, Placement]) -> str:
    content = {name: each.model_dump(mode="json", exclude_none=True) for name, each in placements.items()}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge in git can leave a key twice, of which JSON would silently keep the last."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} stands twice in one object")
    return dict(pairs)
