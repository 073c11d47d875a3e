import json

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.errors import NotFoundError
from tests.servers import films, home, personal, popular, stock  # noqa: F401


def test_models_are_listed_promoted_rolled_back_and_deleted(home):  # noqa: F811
    def run(*arguments):
        variables = {"RECSYS_HOME": str(home.folder)}
        return CliRunner().invoke(app, ["models", *arguments], env=variables, catch_exceptions=False).stdout

    assert "main (default)" in run("list") and "2 live" in run("list")
    assert "Version 1 of main is live" in run("promote", "main", "1")
    assert json.loads(run("rollback", "main", "--json"))["version"] == 2
    run("delete", "main", "1")
    [model] = json.loads(run("list", "--json"))["models"]
    assert [version["version"] for version in model["versions"]] == [2]
    with pytest.raises(NotFoundError, match="choose from main"):
        run("promote", "mian")
    run("delete", "main")
    assert "no model yet" in run("list")
