"""The manual is true: its commands run, and its flags, names and links exist."""

import contextlib
import json
import re
import shlex
import shutil
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest

import ifef
from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy_file import parse_policy
from ifef.training.methods.registry import METHODS
from scripts.generate_docs import DOCS, GENERATED, commands

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
OTHER_TOOLS = re.compile(r"\b(docker|podman|buildah|pip|pytest|ray|optimum-cli|git|actionlint)\b")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def ifef_lines(page):
    text = "".join(blocks(page, "(?:sh|bash|shell)")).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in text.splitlines() if line[:5] == "ifef "]


@pytest.fixture(scope="module")
def flags():
    """Each command's options, by its words."""
    return {
        each.command_path: {
            name for p in each.command.get_params(each) for name in (*p.opts, *p.secondary_opts)
        }
        for each in commands()
    }


@pytest.mark.parametrize("name", GENERATED)
def test_generated_files_are_current(name):
    locked = f"pydantic=={version('pydantic')}\n" in read(ROOT / "requirements/dev.lock")
    if name.endswith(".json") and not locked:
        pytest.skip("another pydantic words the schema differently")

    assert read(DOCS / name) == GENERATED[name](), "run make docs"


def test_every_command_shows_an_example_and_fits_80_columns():
    for each in commands():
        text = each.get_help()
        assert "Example" in text, each.command_path
        assert max(map(len, text.splitlines())) <= 80, each.command_path


@each_page
def test_every_flag_that_a_page_names_exists(page, flags):
    lines = read(page).replace("\\\n", " ").splitlines()
    ours = "\n".join(line for line in lines if not OTHER_TOOLS.search(line))

    assert set(re.findall(r"(?<![\w#-])--[a-z][\w-]*", ours)) <= set().union(*flags.values())
    for words in ifef_lines(page):
        command = max(
            (name for name in flags if " ".join([*words, ""]).startswith(name + " ")), key=len
        )
        assert command != "ifef" or words[1].startswith("-"), words
        assert {word.partition("=")[0] for word in words if word[:2] == "--"} <= flags[command], (
            words
        )


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


@each_page
def test_make_targets_and_public_names_exist(page):
    makefiles = "".join(map(read, [ROOT / "Makefile", *ROOT.glob("*/targets.mk")]))

    for target in re.findall(r"(?:`|^)make ([a-z][\w-]*)", read(page), re.MULTILINE):
        assert re.search(rf"^{target}\b.*:", makefiles, re.MULTILINE), target
    assert set(re.findall(r"(?<![\w/.-])ifef\.([A-Za-z]\w+)", read(page))) <= set(ifef.__all__)


def test_the_readme_lists_every_page():
    assert all(f"docs/{page.name}" in read(PAGES[0]) for page in PAGES[1:])


def test_every_public_name_metric_and_method_is_documented():
    for name in ifef.__all__:
        assert getattr(ifef, name)
        assert f"`{name}" in read(DOCS / "python.md")
    for name in METRICS:
        assert f"`{name}`" in read(DOCS / "gate.md") + read(DOCS / "methods.md") + read(
            DOCS / "tasks.md"
        )
    for name in METHODS:
        assert f"`{name}`" in read(DOCS / "train.md")


def test_the_policies_in_the_docs_are_valid():
    policies = [text for page in PAGES for text in blocks(page, "toml") if "[[rule]]" in text]

    assert policies
    assert all(parse_policy(text, name="docs").rules for text in policies)


def test_the_python_examples_run_and_their_report_fits_the_schema(
    demo_model, scenes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_model, "model.onnx")
    Path("photos").symlink_to(scenes)

    exec("".join(blocks(DOCS / "python.md", "python")), {})

    schema = json.loads(read(DOCS / "report.schema.json"))
    report = json.loads(read(Path("ifef-report/report.json")))
    jsonschema.validate(report, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**report, "verdict": "fine"}, schema)


def test_shell_completion_offers_commands_and_flags():
    from click.shell_completion import ShellComplete

    complete = ShellComplete(next(commands()).command, {}, "ifef", "_IFEF_COMPLETE").get_completions

    assert [item.value for item in complete([], "de")] == ["demo", "deploy"]
    assert [item.value for item in complete(["audit"], "--pol")] == ["--policy"]


@pytest.fixture(scope="module")
def after_the_demo(run, tmp_path_factory):
    """The folder in which every page's commands start."""
    folder = tmp_path_factory.mktemp("manual")
    with contextlib.chdir(folder):
        assert run("demo").exit_code == 0
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if ifef_lines(p)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, run, after_the_demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_the_demo, tmp_path / "reader"))
    offline = []

    for words in ifef_lines(page):
        if words == ["ifef", "demo"] or any(out in " ".join(words) for out in offline):
            continue
        result = run(*words[1:])
        if "could not be downloaded" in result.stderr:
            offline.append(words[words.index("--out") + 1])
            continue
        # The demo's model has a weak cell, so a gate on it may fail or hold.
        gated = {"gate", "--gate", "--policy", "--require-all"}.intersection(words)
        assert result.exit_code in ((0, 1, 3) if gated else (0,)), (words, result.stderr)
    if offline:
        pytest.skip(f"all ran but what needs a download: {offline}")


def test_the_manual_is_short():
    pages = [page for page in PAGES if page.name not in GENERATED]

    assert len(pages) <= 15
    assert sum(len(read(page).split()) for page in pages) <= 20_000
