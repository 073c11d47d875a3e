"""The installed project keeps out of a team's own names, and the manual's Python runs."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.servers import PROGRAM

ROOT = Path(__file__).parents[1]


def test_every_name_in_the_wheel_has_the_prefix(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = zipfile.ZipFile(wheel).namelist()
    assert all(name.startswith("recsys") for name in names)
    assert {"recsys_api/static/index.html", "recsys_migrations/env.py"} <= set(names)


@pytest.mark.parametrize("marker", ["__init__.py", "other.py"])
def test_a_teams_own_packages_and_ours_leave_each_other_alone(tmp_path, marker):
    for name in ("models", "api", "migrations", "cli", "etl"):
        (tmp_path / name).mkdir()
        (tmp_path / name / marker).touch()
        (tmp_path / name / "env.py").write_text("print('theirs')")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}, "text": True}
    assert subprocess.check_output([PROGRAM, "models", "list"], **options).startswith("There is no model yet")
    script = "import recsys_cli.main, recsys_api.server, models.env, api.env, migrations.env"
    assert subprocess.check_output([sys.executable, "-c", script], **options).split() == ["theirs"] * 3


@pytest.mark.parametrize("page", ["python.md", "data.md", "evaluation.md"])
@pytest.mark.slow
def test_the_python_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(examples), {})
    assert capsys.readouterr().out
