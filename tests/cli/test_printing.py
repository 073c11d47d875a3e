"""Users' text cannot steer the terminal."""

import io
import json

from rich.table import Table
from rich.text import Text
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.printing import PlainConsole
from tests.servers import environment, films, home, personal, popular, stock  # noqa: F401

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b2J\r\u202ez"
SHOWN = r"a\u001b]0;title\u0007\u001b[2J\u009b2J\u000d\u202ez"


def is_text(output):
    return output.replace("\n", "").isprintable()


def test_control_characters_are_shown_in_lines_and_tables():
    table = Table(HOSTILE, box=None)
    table.add_row(Text(HOSTILE))
    console = PlainConsole(file=io.StringIO(), width=200)
    console.print(HOSTILE, table)
    assert is_text(console.file.getvalue()) and console.file.getvalue().count(SHOWN) == 2


def test_commands_print_a_kind_as_text(home):  # noqa: F811
    def run(*arguments):
        result = CliRunner().invoke(app, arguments, env=environment(home), catch_exceptions=False, color=True)
        assert result.exit_code == 0 and is_text(result.output), result.output
        return result.stdout

    goal = "\x1b[;\x9bpurchase"
    run("experiments", "start", "spring", "external", "main", "--goal", goal)
    run("experiments", "show", "spring")
    assert json.loads(run("experiments", "show", "spring", "--json"))["goal"] == goal
    assert r"\u001b[;\u009b" in run("experiments", "list")
