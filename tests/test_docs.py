"""Follows each page of the docs as a reader would: saving its files, and running its commands and code."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import click
import duckdb
import pytest
import yaml
from markdown_it import MarkdownIt

import hunch_duckdb
from hunch_duckdb.cli import main
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import import_parquet
from tests.dbt.conftest import Project, close_dbt, quick_dbt  # noqa: F401
from tests.dbt_support import BUILT, DbtProject, keep_rows
from tests.programs import git

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/*.md")]
TUTORIAL = ROOT / "docs/tutorial.md"
SUPPORT = ROOT / "examples/support"
# The model's 8-bit arithmetic differs between processors, so the figures are checked on the answers that
# they were printed from. To renew those, follow the tutorial's first step and run `hunch store export`.
PRINTED_ANSWERS = ROOT / "tests/tutorial_answers"
FIGURE = re.compile(r"([$+-]?\d+(?:,\d{3})*(?:\.\d+)?)")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def blocks(page):
    """Each block to follow, with the comment before it: `append` to its file, or its last command `fails`."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    for before, token in pairwise(tokens):
        note = before.content.strip().removeprefix("<!-- ").removesuffix(" -->")
        if token.type == "fence" and note != "not run":
            language, _, file = token.info.partition(" ")
            if file or language in ("sh", "console", "python"):
                yield language, file, token.content, note


def shell(script):
    """A `cd` lasts, as it would in the reader's terminal."""
    keys = "yn" * 100 if "review cancels" in script else ""
    done = subprocess.run(
        ["bash", "-ec", f"{{\n{script}\n}} >&2; pwd"], capture_output=True, text=True, input=keys
    )
    os.chdir(done.stdout.strip() or ".")
    return done.returncode, done.stderr


def dbt(line):
    """In this process, which saves the seconds that dbt takes to start."""
    run = Project(Path.cwd()).dbt(*shlex.split(line, comments=True)[1:])
    close_dbt()
    return run.exit_code, run.output + "\n"


def run(script, fails=False):
    steps = [step for step in re.split(r"^(dbt [^&|<>$\\\n]*)$", script, flags=re.MULTILINE) if step.strip()]
    printed = ""
    for number, step in enumerate(steps, 1):
        code, output = dbt(step) if step.startswith("dbt ") else shell(step)
        assert code == (fails and number == len(steps)), f"{step}\n{output}"
        printed += output
    return printed


def follow(page, same_rows):
    names = {"__name__": "example"}
    for language, file, text, note in blocks(page):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            with Path(file).open("a" if note == "append" else "w", encoding="utf-8") as saved:
                saved.write(text)
        elif language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "sh":
            run(text, note == "fails")
        else:
            output = run("\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)), note == "fails")
            shown = [line for line in text.splitlines() if line.strip() and not line.startswith("$ ")]
            assert not_printed(shown, output.splitlines(), same_rows) == [], output


def not_printed(shown, printed, same_rows=True):
    """The lines of a page that match no line of the output. Only on the page's own rows can figures match."""

    def parts(line):
        return FIGURE.split(" ".join(COLOUR.sub("", line).split()))

    def matches(ours, theirs):
        figures = map(close_enough, ours[1::2], theirs[1::2])
        return ours[::2] == theirs[::2] and (not same_rows or all(figures))

    return [line for line in shown if not any(matches(parts(line), parts(each)) for each in printed)]


def close_enough(shown, printed):
    """Rounding can move a measurement's last decimal, or its third. It changes no count or price."""
    decimals = [len(each.partition(".")[2]) for each in (shown, printed)]
    if 0 in decimals or "$" in shown + printed:
        return shown == printed
    ours, theirs = (Decimal(each.replace(",", "")) for each in (shown, printed))
    return abs(ours - theirs) <= Decimal(10) ** -min(max(decimals), 3)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("AUROC  0.9858 on 300 rows, 94.0% for $0.0038", True),
        ("AUROC 0.985 on 300 rows, 94.1% for $0.0038", True),
        ("AUROC 0.9838 on 300 rows, 94.0% for $0.0038", False),
        ("AUROC 0.9858 on 301 rows, 94.0% for $0.0038", False),
        ("AUROC 0.9858 on 300 rows, 94.2% for $0.0038", False),
        ("AUROC 0.9858 on 300 rows, 94.0% for $0.0039", False),
        ("Brier 0.9858 on 300 rows, 94.0% for $0.0038", False),
    ],
)
def test_a_wrong_figure_is_noticed(printed, same):
    assert (not_printed(["AUROC 0.9858 on 300 rows, 94.0% for $0.0038"], [printed]) == []) == same


def beside_a_clone():
    Path("hunch-duckdb").symlink_to(ROOT)


def in_a_project_with_messages():
    DbtProject.copy(SUPPORT, Path.cwd())
    for folder in ("hunch", "models"):
        shutil.rmtree(folder)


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
    "README": in_a_project_with_messages,
    "tutorial": beside_a_clone,
    "calibrating": in_the_support_example,
    "changing-a-spec": in_the_support_example,
    "ci": in_the_support_example,
    "distilling": with_support_messages,
    "metrics": in_the_support_example,
    "reviewing": in_the_support_example,
}
# Spark's page needs a cluster and its storage.
RUN = [page for page in MANUAL if any(blocks(page)) and page.stem != "spark"]


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.stem)
def test_the_examples_run(page, engine, tmp_path, store_path, monkeypatch, request):
    start = STARTS.get(page.stem, lambda: None)
    if start is in_the_support_example:
        request.getfixturevalue("shared_store")
    elif start in (beside_a_clone, in_a_project_with_messages):
        import_parquet(Store(store_path), PRINTED_ANSWERS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    start()
    follow(page, same_rows=start not in (in_the_support_example, with_support_messages))


def test_the_model_gives_nearly_the_answers_that_the_tutorial_was_printed_from(shared_store, tmp_path):
    spec = yaml.safe_load(next(text for _, file, text, _ in blocks(TUTORIAL) if file == "hunch/triage.yml"))
    rows = duckdb.read_csv(SUPPORT / "seeds/messages.csv").limit(100).to_arrow_table()
    import_parquet(Store(recorded := tmp_path / "recorded.duckdb"), PRINTED_ANSWERS)
    now, then = (hunch_duckdb.judge_frame(rows, spec, store=store) for store in (None, recorded))
    assert not Store(recorded).journaled().answers  # Or the model has changed, and answered both.
    gaps = abs(now["wants_refund_pyes"].to_numpy() - then["wants_refund_pyes"].to_numpy())
    assert (gaps.mean() < 0.02, gaps.max() < 0.15) == (True, True)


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
