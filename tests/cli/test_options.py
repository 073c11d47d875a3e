"""No command ignores an option."""

import pytest
import typer
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_cli.options import CLASHES, NEEDS
from recsys_meta.errors import UserError


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join([*path, name]), command


COMMANDS = dict(commands(typer.main.get_command(app)))


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        error = CliRunner().invoke(app, line.split()).exception
        assert isinstance(error, UserError), line
        return str(error)

    return run


def test_every_option_of_one_value_is_refused_twice():
    program, tried = typer.main.get_command(app), 0
    for name, command in COMMANDS.items():
        for option in command.params:
            if option.param_type_name == "option" and not option.multiple and not option.is_flag:
                with pytest.raises(UserError, match=f"{option.opts[0]}.* once"):
                    program.make_context("recsys-meta", [*name.split(), *[option.opts[0], "1"] * 2])
                tried += 1
    assert tried > 80


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend --user-col customer", "--user-col needs --input"),
        ("recommend --all-users --output=x.csv --month-first", "--month-first needs --input"),
        ("etl table a.csv --name a --items-id-col=sku", "--items-id-col needs --items or --items-query"),
        ("demo --no-serve --port 1", "--port has no effect with --no-serve"),
        ("etl table sqlite:///a --query SELECT --name a --encoding cp1252", "--encoding is for files"),
        ("train a --set epochs=1 --set epochs=2", "epochs is given twice"),
        ("train a --seed 1 --set seed=2", "seed is given twice"),
        ("images train a --seed 1 --set seed=2", "seed is given twice"),
    ],
)
def test_an_option_without_effect_is_refused(refusal, line, message):
    assert message in refusal(line)


def test_the_rules_name_real_options():
    for name, command in COMMANDS.items():
        real = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        for flag, needed in NEEDS.get(name, {}).items():
            assert {flag, *needed} <= real
        assert all(set(pair) <= real for pair in CLASHES.get(name, ()))
    assert NEEDS.keys() | CLASHES.keys() <= COMMANDS.keys()


def test_options_for_ratings_are_noted_as_unused_without_ratings(frames):
    from recsys_meta import Dataset

    purchases = Dataset.from_frames(frames.ratings.select(["user_id", "item_id"]), liked_from=4)
    assert any("--liked-from" in note for note in purchases.manifest.notes)
