"""The options of a `Request`, as a command takes them."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from recsys_meta.errors import UserError
from recsys_meta.inference.request import OPTIONS, ItemIds, Names, Option, Profile, Time, Where
from recsys_meta.schema import field_name

if TYPE_CHECKING:
    from recsys_meta.inference.catalogue.catalogue import Catalogue

Command = TypeVar("Command", bound=Callable[..., None])
Repeated = list[str] | None

# How one value is written, for the types of which an option may be given several.
FORMS: dict[Any, str] = {
    ItemIds | None: "ITEM",
    Names | None: "NAME",
    Profile | None: "FIELD=VALUE",
    Where | None: "FIELD=VALUE|MIN..MAX",
}


def repeated(name: str, form: str, meaning: str) -> Any:
    return typer.Option(name, metavar=form, help=f"{meaning} Repeat it for more.")


def with_list_options(command: Command) -> Command:
    """In place of the command's last parameter, `**options`. It passes them to `read_options`."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *map(_parameter, OPTIONS)])
    return command


def read_options(given: dict[str, Any], catalogue: "Catalogue") -> dict[str, Any]:
    """As a `Request` takes them."""
    profile = dict(_pair(text, "--profile") for text in given["profile"] or ())
    if len(profile) < len(given["profile"] or ()):
        raise UserError("give --profile once for each field")
    where = _conditions(given["where"] or [], catalogue)
    return given | {"profile": profile or None, "where": where or None}


def _parameter(option: Option) -> inspect.Parameter:
    flag = f"-{option.name}" if len(option.name) == 1 else f"--{option.name.removesuffix('_ids')}"
    annotation: Any
    if option.type in FORMS:
        annotation = Annotated[Repeated, repeated(flag, FORMS[option.type], option.meaning)]
    else:
        written_as = str | None if option.type == Time | None else option.type
        annotation = Annotated[written_as, typer.Option(flag, help=option.meaning)]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, kind, default=option.default, annotation=annotation)


def _pair(text: str, option: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"{option} takes FIELD=VALUE, not {text!r}")
    return name, value


def _conditions(texts: list[str], catalogue: "Catalogue") -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for name, value in (_pair(text, "--where") for text in texts):
        values.setdefault(field_name(name), []).append(value)
    conditions: dict[str, Any] = dict(values)
    for field in catalogue.fields.values():
        name = field_name(field.name)
        if field.kind == "numeric" and len(values.get(name, ())) == 1 and ".." in values[name][0]:
            low, _, high = values[name][0].partition("..")
            conditions[name] = {"min": low or None, "max": high or None}
    return conditions
