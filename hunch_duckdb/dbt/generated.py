"""The files that `hunch sync` writes: for each function, a macro and its description."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from hunch_duckdb.dbt.columns import flat_columns, sql_type
from hunch_duckdb.dbt.functions import SPEC_FOLDER, Function, load_functions
from hunch_duckdb.display import printable
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import digest, write_atomically
from hunch_duckdb.measure.macros import package_root
from hunch_duckdb.pipeline.batch import answer_type
from hunch_duckdb.spec.prompt import as_text

_HEADER = "Written by `hunch sync` from {}. Commit it, and do not edit it."
_WRITTEN_FROM = re.compile(r'(?:\{#|#) Written by `hunch sync` from (".*")\. ')
# The entry in packages.yml, marked by `hunch init --dbt` or the user. An unmarked copy may hold their edits.
_VENDORED = re.compile(
    r"copied from the hunch-duckdb that wrote this project\.\n  - local: vendor/hunch\n"
    r"|^ *- local: vendor/hunch +# hunch sync *$",
    re.MULTILINE,
)
_CHECKED = {"tests", "metrics", "examples", "weights"}
_COLUMNS = re.compile(
    r"""^(?P<start>(?P<indent>[ ]*)\#[ ]hunch:[ ](?P<name>\w+)_columns(?:\(prefix=['"](?P<prefix>\w*)['"]\))?)
    [ ]*(?P<newline>\r?\n|\Z)(?:(?:[^\n]*[ ][ ]\#[ ]hunch[ ]sync)(?:\r?\n|\Z))*""",
    re.MULTILINE | re.VERBOSE,
)
# A macro of one of these names would hide dbt's own, or could not be called.
_DBT_NAMES = {
    *("adapter", "api", "builtins", "config", "context", "dbt", "debug", "doc", "env_var", "exceptions"),
    *("execute", "flags", "function", "graph", "hunch", "is_incremental", "log", "metric", "model"),
    *("modules", "print", "ref", "render", "return", "run_query", "source", "sql", "statement", "target"),
    *("this", "validation", "var", "write"),
}


@dataclass(frozen=True)
class Change:
    path: Path
    text: str | None
    """None for a file that is to be removed."""

    def apply(self) -> None:
        try:
            if self.text is None:
                self.path.unlink()
            else:
                write_atomically(self.path, self.text.encode())
        except OSError as error:
            raise HunchError(f"{self.path} cannot be written: {error.strerror}.") from error


def find_project(start: Path) -> Path:
    """The nearest dbt project at or above a folder."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / "dbt_project.yml").is_file():
            return folder
    raise HunchError(f"There is no dbt_project.yml in or above {start}. Pass --project-dir.")


def pending_changes(project_dir: Path, specs: Sequence[Path] = ()) -> list[Change]:
    """What would bring the generated files up to date. Those of specs not named here are left alone."""
    folder = _macro_folder(project_dir) / "hunch"
    wanted = {}
    functions = load_functions(project_dir, specs)
    for name, function in functions.items():
        if f"{name}_columns" in functions:
            raise HunchError(
                f"{name}_columns is the macro for {name}'s columns. Rename the judgment of that name."
            )
        if name in _DBT_NAMES:
            raise HunchError(f"dbt has its own use for the name {name!r}. Rename it in {function.path}.")
        header = _HEADER.format(_jinja_text(Path(os.path.relpath(function.path, project_dir)).as_posix()))
        wanted[folder / f"{name}.sql"] = _macro(function, header)
        wanted[folder / f"{name}.yml"] = _properties(function, header)
    synced = {each.resolve() for each in specs or (project_dir / SPEC_FOLDER).glob("*")}
    changes = []
    for path in sorted({*wanted, *folder.glob("*.sql"), *folder.glob("*.yml")}):
        present = _read(path)
        origin = _WRITTEN_FROM.match(present or "")
        if path in wanted and present is not None and not origin:
            raise HunchError(
                f"{path} was not written by `hunch sync`, so nothing was changed. Move it aside."
            )
        if path in wanted and present != wanted[path]:
            changes.append(Change(path, wanted[path]))
        elif path not in wanted and origin:
            spec = (project_dir / json.loads(origin[1])).resolve()
            if spec in synced or not spec.exists():
                changes.append(Change(path, None))
    if not wanted and not changes:
        raise HunchError(f"There are no specs in {project_dir / SPEC_FOLDER}. Put one there, or name some.")
    return [*changes, *_column_changes(project_dir, functions), *_package_changes(project_dir)]


def sync_after_edit(spec: Path) -> list[Change]:
    """Update the macros that were generated from a spec's file, if there are any. Gives what was written."""
    spec, applied = spec.resolve(), []
    here = Path(os.environ.get("DBT_PROJECT_DIR", ".")).resolve()
    for project_dir in dict.fromkeys([*spec.parents, here, *here.parents]):
        if not (project_dir / "dbt_project.yml").is_file():
            continue
        folder = _macro_folder(project_dir) / "hunch"
        headers = (_WRITTEN_FROM.match(_read(path) or "") for path in folder.glob("*.sql"))
        origins = {(project_dir / json.loads(header[1])).resolve() for header in headers if header}
        specs = origins & {spec, spec.parent}
        # The files in hunch/ are loaded together, because they may read each other.
        in_home = specs == {spec} and spec.parent == (project_dir / SPEC_FOLDER).resolve()
        for change in pending_changes(project_dir, () if in_home else sorted(specs)) if specs else ():
            if change.path.parent != folder or (change.text and change.path.exists()):
                change.apply()
                applied.append(change)
    return applied


def _column_changes(project_dir: Path, functions: Mapping[str, Function]) -> Iterator[Change]:
    """Lists the flat columns under each `# hunch: name_columns` line in the models' own YAML.

    dbt lets only one file describe a model, so they cannot have a file of their own.
    """

    def listed(found: re.Match[str]) -> str:
        if found["name"] not in functions:
            return found[0]
        lines = [found["start"]]
        for each in flat_columns(functions[found["name"]].project):
            name, text = (found["prefix"] or "") + each.name, _in_markdown(each.description)
            entry = f"name: {_jinja_text(name)}, data_type: {each.type}, description: {_jinja_text(text)}"
            lines.append(f"{found['indent']}- {{{entry}}}  # hunch sync")
        return "".join(line + (found["newline"] or "\n") for line in lines)

    for folder in _folders(project_dir, "model-paths", "models"):
        for path in sorted([*folder.rglob("*.yml"), *folder.rglob("*.yaml")]):
            # As bytes, so that the rest of the file keeps its line ends.
            present = path.read_bytes().decode(errors="replace")
            if (wanted := _COLUMNS.sub(listed, present)) != present:
                yield Change(path, wanted)


def _package_changes(project_dir: Path) -> Iterator[Change]:
    """What would make the project's copy of the dbt package match this install."""
    if not _VENDORED.search(_read(project_dir / "packages.yml") or ""):
        return
    root = package_root()
    sources = [root / "dbt_project.yml", *root.glob("macros/**/*.*")]
    vendored, installed = project_dir / "vendor/hunch", project_dir / "dbt_packages/hunch"
    for copy in (vendored, installed) if installed.is_dir() else (vendored,):
        if not copy.is_symlink():  # `dbt deps` links the second to the first.
            wanted = {copy / each.relative_to(root): _read(each) for each in sources}
            for path in sorted({*wanted, *copy.glob("macros/**/*.sql")}):
                if _read(path) != wanted.get(path):
                    yield Change(path, wanted.get(path))


def _read(path: Path) -> str | None:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None


def _macro_folder(project_dir: Path) -> Path:
    return _folders(project_dir, "macro-paths", "macros")[0]


def _folders(project_dir: Path, setting: str, default: str) -> list[Path]:
    file = project_dir / "dbt_project.yml"
    try:
        return [
            project_dir / str(each) for each in yaml.safe_load(file.read_bytes()).get(setting) or [default]
        ]
    except (OSError, yaml.YAMLError, AttributeError) as error:
        raise HunchError(f"{file} cannot be read: {error}") from error


def _macro(function: Function, header: str) -> str:
    lines = (_in_comment(f"{name} ({kind}): {text}") for name, kind, text, _ in _questions(function))
    questions = "".join(f"        {line}\n" for line in lines)
    columns = ", ".join(map(_jinja_text, function.project.columns))
    arguments = f'"{function.name}", "{function.stamp}", [{columns}], kwargs, varargs'
    # dbt sees only the macro, so this is how `state:modified` learns that a threshold has changed.
    checked = (
        each.spec.model_dump(mode="json", include=_CHECKED) for each in function.project.judgments.values()
    )
    questions += f"        (tests, metrics and examples: {digest(list(checked))})\n"
    flat = "".join(
        f"        [{_jinja_text(each.name)}, {_jinja_text(each.sql)}],\n"
        for each in flat_columns(function.project)
    )
    return (
        f"{{# {header} #}}\n"
        f"{{% macro {function.name}() -%}}\n"
        f"    {{#-\n{questions}    -#}}\n"
        f"    {{{{ hunch.call({arguments},\n"
        f"        {_jinja_text(sql_type(answer_type(function.written, errors=False)))}) }}}}\n"
        "{%- endmacro %}\n\n"
        f'{{% macro {function.name}_columns(answers="answers", prefix="") -%}}\n'
        f"    {{{{ hunch._flat_columns(answers, prefix, [\n{flat}    ]) }}}}\n"
        "{%- endmacro %}\n"
    )


def _properties(function: Function, header: str) -> str:
    """The YAML that describes the macro in `dbt docs`."""
    models = dict.fromkeys(model for each in function.project.judgments.values() for model in each.models)
    descriptions = (each.spec.description for each in function.returned)
    lines = [f"{_in_markdown(text)}\n" for text in descriptions if text]
    lines.append(f"Arguments, by name: {_in_markdown(', '.join(function.project.columns))}.")
    lines.append(f"Answered by {_in_markdown(', '.join(models))}.\n")
    for name, kind, text, labels in _questions(function):
        lines.append(f"- **{_in_markdown(name)}** ({kind}): {_in_markdown(text)}")
        lines += [f"    - {_in_markdown(label)}" for label in labels]
    text = "".join(f"      {line}".rstrip() + "\n" for line in "\n".join(lines).split("\n"))
    return f'# {header}\nversion: 2\n\nmacros:\n  - name: "{function.name}"\n    description: |2\n{text}'


def _questions(function: Function) -> Iterator[tuple[str, str, str, list[str]]]:
    """Each question's place in the result, its type, its wording and what it says of each label."""
    for judgment in function.returned:
        for question in judgment.questions.values():
            described = dict(zip(question.prompt.labels, question.prompt.descriptions, strict=True))
            labels = [
                f"{label}: {as_text(described[label])}"
                if described.get(label) and question.type != "score"
                else label
                for label in question.labels
                if described.get(label) or question.type != "noul"
            ]
            name = f"{judgment.name}.{question.name}" if function.project.nested else question.name
            kind = "yes/no" if question.type == "noul" else question.type
            yield name, kind, as_text(question.prompt.instructions), labels


def _one_line(text: str) -> str:
    return " ".join(re.sub("[\ufffe\uffff]", "", printable(text)).split())


def _in_comment(text: str) -> str:
    return re.sub(r"(?<=\{)(?=[{%#])|(?<=[}%#])(?=\})", " ", _one_line(text))


def _in_markdown(text: str) -> str:
    """dbt renders a description as Jinja and then as Markdown, and both leave a character reference alone."""
    special = r"[{}<>&*`\[\]\\~]|(?<![^\W_])_|_(?![^\W_])|^[#+-]"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", _one_line(text))


def _jinja_text(text: str) -> str:
    """A string literal that reads the same as JSON, with no braces for dbt's block scanner to trip on."""
    quoted = json.dumps(text, ensure_ascii=False)
    return re.sub("[{}\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", quoted)
