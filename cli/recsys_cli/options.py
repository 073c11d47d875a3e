"""Refuses options that a command would ignore, before it runs."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from recsys_meta.errors import UserError

READING_INPUT = (
    "--user-col --item-col --rating-col --time-col --event-col --amount-col --encoding --day-first"
)
# By command: an option, and those of which it needs one.
NEEDS = {
    "recommend": {flag: ["--input"] for flag in READING_INPUT.split()},
    "etl table": {
        "--items-id-col": ["--items", "--items-query"],
        "--users-id-col": ["--users", "--users-query"],
    },
}
# By command: pairs of which one leaves the other nothing to do.
CLASHES = {
    "demo": [("--port", "--no-serve")],
    "etl table": [("--renew", "--dry-run")],
}


class Program(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        names, rest = [], list(args)
        while rest and isinstance(command, TyperGroup) and rest[0] in command.commands:
            names.append(rest.pop(0))
            command = command.commands[names[-1]]
        if not isinstance(command, TyperGroup):
            _check(" ".join(names), command, rest)
        return super().parse_args(ctx, args)


def _check(name: str, command: Any, arguments: list[str]) -> None:
    # A lenient parse: the real one, which follows, reports all other mistakes.
    context = command.context_class(command, resilient_parsing=True)
    _, _, occurrences = command.make_parser(context).parse_args(list(arguments))
    counts = Counter(each for each in occurrences if isinstance(each, TyperOption))
    for option, count in counts.items():
        if count > 1 and not option.multiple:
            raise UserError(f"give {'/'.join(option.opts + option.secondary_opts)} once")
    given = {option.opts[0]: option for option in counts}
    for flag, needed in NEEDS.get(name, {}).items():
        if flag in given and given.keys().isdisjoint(needed):
            spellings = "/".join(given[flag].opts + given[flag].secondary_opts)
            raise UserError(f"{spellings} needs {' or '.join(needed)}")
    for first, second in CLASHES.get(name, ()):
        if first in given and second in arguments:
            raise UserError(f"{first} has no effect with {second}")
