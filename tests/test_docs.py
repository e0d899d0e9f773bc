"""Follows each page of the docs as a reader would: saving its files, and running its commands and code."""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

import hunch_duckdb
from hunch_duckdb.cli import main
from tests.dbt_support import BUILT, DbtProject, keep_rows
from tests.programs import git

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
SUPPORT = ROOT / "examples/support"


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    for before, token in pairwise(tokens):
        if token.type == "fence" and before.content.strip() != "<!-- not run -->":
            language, _, file = token.info.partition(" ")
            if file or language in ("sh", "console", "python"):
                yield language, file, token.content


def shell(script, keys=""):
    """A `cd` lasts, as it would in the reader's terminal."""
    done = subprocess.run(
        ["bash", "-ec", f"{{\n{script}\n}} >&2; pwd"], capture_output=True, text=True, input=keys
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    os.chdir(done.stdout.strip())
    return done.stderr


def follow(page):
    names = {"__name__": "example"}
    for language, file, text in blocks(page):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "sh":
            shell(text, keys="yn" * 100 if "review cancels" in text else "")
        else:
            output = shell("\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)))
            shown = [line for line in text.splitlines() if not line.startswith("$ ")]
            assert wording(shown) <= wording(output.splitlines()), output


def wording(lines):
    """Figures may differ in their last digits between processors."""
    return {" ".join(re.sub(r"[+-]?[\d.,]+", "0", line).split()) for line in lines} - {""}


def in_the_support_example():
    DbtProject.copy(SUPPORT, Path.cwd())
    keep_rows(Path("seeds/messages.csv"), 100)
    for step in ("init", "add .", "commit -m Start"):
        git(*step.split())


def with_support_messages():
    shutil.copytree(SUPPORT, Path.cwd(), ignore=BUILT, dirs_exist_ok=True)
    keep_rows(Path(shutil.copy("seeds/messages.csv", "messages.csv")), 30)
    keep_rows(Path("seeds/messages.csv"), 210)
    spec = Path("hunch/triage.yml")
    one_question = spec.read_text(encoding="utf-8").partition("  wants_refund:")[0]
    one_question = re.sub("calibration: .*\n", "", one_question)
    spec.write_text(one_question.replace("flan-t5-base", "flan-t5-small"), encoding="utf-8")


STARTS = {
    "calibrating": in_the_support_example,
    "changing-a-spec": in_the_support_example,
    "ci": in_the_support_example,
    "distilling": with_support_messages,
    "metrics": in_the_support_example,
    "reviewing": in_the_support_example,
}
# Spark's page needs a cluster and its storage.
RUN = [page for page in sorted(ROOT.glob("docs/*.md")) if any(blocks(page)) and page.stem != "spark"]


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.stem)
def test_the_examples_run(page, engine, tmp_path, monkeypatch, request):
    if STARTS.get(page.stem) is in_the_support_example:
        request.getfixturevalue("shared_store")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    STARTS.get(page.stem, lambda: None)()
    follow(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield prefix + name, (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")


def test_the_references_name_every_command_option_and_function():
    reference = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    for name, command in commands(main):
        assert f"`{name}" in reference
        options = [max(each.opts, key=len) for each in command.params if isinstance(each, click.Option)]
        assert [option for option in options if f"`{option}" not in reference] == []
    reference = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in hunch_duckdb.__all__ if f"`{name}" not in reference] == []
