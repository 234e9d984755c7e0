"""Real Pythons, old and current, compile every edited program. A second `--fix` then changes nothing."""

import ast
import shutil
import tomllib

import pytest
from harness import OLD_PYTHON, TESTS, Project

FIX = '"$FIRSTFAULT" check --fix --unsafe-fixes || [ $? = 1 ]'
TABLE = tomllib.loads((TESTS / "source/edits.toml").read_text())


def awkward_programs():
    for case in TABLE["case"]:
        yield case["name"], {"job.py": TABLE["imports"] + TABLE["starts"][case["start"]] + case["code"]}


def faulty_programs():
    for case in sorted((TESTS / "source/faulty").glob("*.txt")):
        yield case.stem, dict(section.split("\n", 1) for section in case.read_text().split("--- ")[1:])


def failed_runs():
    for project in sorted((TESTS / "failures").glob("*/project")):
        files = [*project.rglob("*.py"), *project.glob("*.log")]
        yield project.parent.name, {str(file.relative_to(project)): file.read_text() for file in files}


def sources(project):
    return {path: path.read_bytes() for path in project.root.rglob("*.py")}


def needs_newer_python(files):
    try:
        for text in files.values():
            ast.parse(text, feature_version=(3, 9))
    except SyntaxError:
        return True
    return False


@pytest.mark.parametrize("cases", [awkward_programs, faulty_programs, failed_runs])
def test_edits_compile_and_settle(project, cases):
    edited, too_new = 0, []
    for name, files in cases():
        case = Project(project.root / name)
        for path, text in {**files, "firstfault.toml": ""}.items():
            (case.root / path).parent.mkdir(parents=True, exist_ok=True)
            (case.root / path).write_text(text)
        before = sources(case)
        case.passes(FIX)
        once = sources(case)
        case.passes(FIX)
        assert sources(case) == once, name
        edited += once != before
        if needs_newer_python(before):
            too_new.append(case.root)
    assert edited
    project.passes("python -m compileall -q .")
    # The old Python could not compile these before the edit either.
    for root in too_new:
        shutil.rmtree(root)
    project.passes(f"{OLD_PYTHON} -m compileall -q .")
