"""A method with its settings, as written on a command line or in a TOML file."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from recsys_meta.errors import UserError


class MethodSpec(NamedTuple):
    label: str
    method: str
    settings: dict[str, Any]


def read_method_specs(text: str) -> list[MethodSpec]:
    """Method specs between commas.

    >>> [spec.label for spec in read_method_specs("melu:hidden=[8,4], ctml")]
    ['melu:hidden=[8,4]', 'ctml']
    """
    parts = re.split(r",(?![^\[]*\])", text)  # commas in square brackets belong to a list
    return [read_method_spec(part.strip()) for part in parts if part.strip()]


def read_method_spec(text: str) -> MethodSpec:
    """A method's name or a TOML file, then any number of `:key=value`. A file lends its name as the label.

    >>> read_method_spec("ctml:path_learner=linear:epochs=2")[1:]
    ('ctml', {'path_learner': 'linear', 'epochs': 2})
    """
    name, *pairs = re.split(r":(?=\w+=)", text)
    if not name.endswith(".toml"):
        return MethodSpec(text, name, read_settings(pairs))
    settings = read_config(Path(name))
    if not isinstance(method := settings.pop("method", None), str):
        raise UserError(f'{name} names no method: add a line such as method = "ctml"')
    return MethodSpec(":".join([Path(name).stem, *pairs]), method, settings | read_settings(pairs))


def read_settings(pairs: Iterable[str], seed: int | None = None) -> dict[str, Any]:
    """From KEY=VALUE texts. Values are JSON, and words need no quotes. `seed` is that of --seed.

    >>> read_settings(["decay=false", "patience=none", "path_inputs=[weight, loss]"])
    {'decay': False, 'patience': None, 'path_inputs': ['weight', 'loss']}
    """
    settings: dict[str, Any] = {} if seed is None else {"seed": seed}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise UserError(f"write a setting as KEY=VALUE, not {pair!r}")
        if key.strip() in settings:
            raise UserError(f"the setting {key.strip()} is given twice")
        settings[key.strip()] = _value(text.strip())
    return settings


def read_config(path: Path) -> dict[str, Any]:
    """TOML has no null, so the text "none" stands for it."""
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not a TOML file in UTF-8: {error}") from None
    return {key: None if value == "none" else value for key, value in settings.items()}


def as_config(method: str, settings: dict[str, Any]) -> str:
    """The text of a file for `read_config`."""
    values = {"method": method} | {key: "none" if value is None else value for key, value in settings.items()}
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_value(part.strip()) for part in text[1:-1].split(",")]
        return None if text.lower() == "none" else text
