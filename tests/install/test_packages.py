"""Installs the packages in dist/ as a user would, and runs their server away from the checkout."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
NEWEST_GLIBC = (2, 28)


def built(suffix):
    found = list((REPOSITORY / "dist").glob(f"*{suffix}"))
    assert len(found) == 1, f"expected one {suffix} in dist/: run scripts/package"
    return found[0]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def install_wheel(folder):
    venv.create(folder, with_pip=True)
    programs = sysconfig.get_path("scripts", "venv", {"base": folder})
    output(shutil.which("python", path=programs), "-m", "pip", "install", "--no-index", built(".whl"))
    return shutil.which("firstfault", path=programs)


def unpack_vsix(folder):
    with zipfile.ZipFile(built(".vsix")) as archive:
        (member,) = [entry for entry in archive.infolist() if entry.filename.startswith("extension/bin/")]
        server = Path(archive.extract(member, folder))
    # VS Code restores the mode that the archive records, and zipfile does not.
    server.chmod(member.external_attr >> 16)
    return server


@pytest.fixture(scope="module", params=[install_wheel, unpack_vsix], ids=["wheel", "vsix"])
def server(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("installed"))


def test_diagnoses_a_failed_run(server, tmp_path):
    project = shutil.copytree(REPOSITORY / "tests/example", tmp_path / "project")
    check = subprocess.run([server, "check", "--format", "json"], cwd=project, stdout=subprocess.PIPE, check=False)
    assert check.returncode == 1
    incident = json.loads(check.stdout)["incidents"][0]
    assert incident["rule"] == "dcp-directory-read-as-file"
    assert {"load", "save"} <= {location["role"] for location in incident["locations"]}
    assert incident["fixes"][0]["edits"]


def test_server_and_extension_have_the_same_version(server):
    crate = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert output(server, "--version").split() == ["firstfault", crate]
    assert json.loads((REPOSITORY / "editor-client/package.json").read_text())["version"] == crate


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has glibc")
def test_runs_on_an_old_cluster(server):
    symbols = output("objdump", "--dynamic-syms", server)
    needed = {tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", symbols)}
    assert max(needed) <= NEWEST_GLIBC
