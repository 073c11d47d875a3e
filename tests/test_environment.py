"""What the project assumes of the places that it is installed in."""

import os
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from recsys_api.settings import Settings
from recsys_meta import environment, storage

ROOT = Path(__file__).parents[1]


def test_the_declared_ranges_admit_the_tested_versions_and_none_known_to_fail():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    ranges = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert all(pinned[name] in allowed for name, allowed in ranges.items())
    assert "2.0.0" not in ranges["duckdb"]
    assert "3.15" not in SpecifierSet(project["requires-python"])


def test_compose_passes_every_setting_to_the_server():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    settings = {f"RECSYS_{name.upper()}" for name in Settings.model_fields}
    assert settings | {"FORWARDED_ALLOW_IPS", "RECSYS_STORE"} <= set(services["server"]["environment"])


def test_compose_gives_the_nightly_job_all_that_the_etl_had():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert services["nightly"] == services["etl"] | {"entrypoint": ["recsys-meta", "nightly"]}
    [variables] = services["etl"]["env_file"]
    assert variables["path"] in (ROOT / ".gitignore").read_text().split(), "it holds passwords"


def test_without_a_compiler_torch_keeps_away_from_triton(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    environment.prepare()
    native = pytest.importorskip("torch._native.common_utils")
    assert native.check_native_jit_disabled.__wrapped__()


def test_a_folder_is_written_within_the_rules_of_windows(tmp_path, monkeypatch):
    flushed = []

    def fsync(descriptor):
        flushed.append(os.write(descriptor, b""))  # fails for a folder, and for a file opened to read

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(storage, "WINDOWS", True)
    with storage.writing(tmp_path / "stored", "model") as draft:
        (draft / "weights").write_text("1")
    storage.verify(tmp_path / "stored", "model")
    assert len(flushed) == 2
