"""The columns that a spec needs, and whether its source has them. Lint imports this, so keep it light."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hunch_duckdb.errors import ArgumentError, SourceError, suggest
from hunch_duckdb.sources.file import ReadOptions
from hunch_duckdb.sources.formats import CALL, format_of_file
from hunch_duckdb.sources.location import is_dbt_model, locate
from hunch_duckdb.sources.names import Spelling
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.models import CsvSettings
from hunch_duckdb.spec.project import Judgment, Project, compile_rule
from hunch_duckdb.spec.yaml_text import Place

_MOST_HEADERS = 20


class Origin(NamedTuple):
    source: str
    base: Path


class Needed(NamedTuple):
    column: str
    place: Place

    @property
    def to_ask(self) -> bool:
        """Whether asking needs the column. The others are only needed to measure."""
        return self.place[0] in ("key", "state", "where")


def needed_columns(judgment: Judgment) -> Iterator[Needed]:
    spec = judgment.spec
    named: list[tuple[str | None, Place]] = [(spec.key, ("key",))]
    reads = {"state": spec.state_columns, "where": judgment.where.columns if judgment.where else ()}
    for setting, names in reads.items():
        named += [(name, (setting,)) for name in names if name not in judgment.inherited_columns]
    named += [(question.gold, ("questions", name, "gold")) for name, question in spec.questions.items()]
    named.append((spec.weights.by if spec.weights else None, ("weights", "by")))
    for metric, rule in judgment.metrics.items():
        place = ("metrics", metric, "rule")
        named += [(name, place) for name in rule.columns if name not in judgment.answer_columns]
    measured: list[tuple[Iterable[str], Place]] = []
    for section, owners in (("tests", spec.tests), ("metrics", spec.metrics)):
        measured += [(spec.segment_columns(n), (section, n, "by")) for n, each in owners.items() if each.by]
    for name, baseline in judgment.baselines.items():
        reader = compile_rule(baseline.rule, judgment.inherited_columns) if baseline.rule else baseline
        measured.append((reader.columns, ("questions", name, "baseline")))
    named += [
        (name, place) for names, place in measured for name in names if name not in judgment.answer_columns
    ]
    return (Needed(name, place) for name, place in named if name)


def source_text(source: str | os.PathLike[str] | None) -> str | None:
    if source is not None and not isinstance(source, str | os.PathLike):
        raise ArgumentError(
            f"source is written as in a spec, and cannot be a {type(source).__name__}; nothing asked. "
            "Save the rows as a file, and pass its path."
        )
    return None if source is None else os.fspath(source)


def origin_of(judgment: Judgment, replacement: str | None) -> Origin | None:
    """`replacement` is a source given on the command line, relative to the working folder."""
    root = judgment.root
    if replacement:
        return Origin(replacement, Path.cwd())
    return Origin(root.spec.source, root.base) if root.spec.source else None


def require_target(project: Project, replacement: str | None) -> None:
    """A mistyped target would otherwise run the production engine on every row."""
    _ = project.target  # Reading it refuses specs that disagree about the target.
    name, known = project.target_name, project.target_names
    sources = (replacement or each.spec.source for each in project.judgments.values())
    # A name may be dbt's alone, and then dbt checks it.
    if name and name not in known and not any(map(is_dbt_model, sources)):
        raise ArgumentError(f"There is no target named {name!r}; nothing asked. {suggest(name, known)}")


def missing_column(name: str, columns: Sequence[str], source: str) -> str:
    """The message for a column that the spec names and the source lacks."""
    shown = [repr(column[:60])[1:-1] for column in columns]
    message = f"{source} has no column {name!r}. {suggest(name, shown)}"
    if (call := CALL.fullmatch(source)) and call[1] == "traces":
        return f"{message} Its columns depend on `view`: turns (the default), runs or commands."
    if call or not format_of_file(Path(source)).has_csv_settings:
        return message
    if len(columns) == 1:
        return (
            f"{message} Only one column was found: if there are more, set `csv: {{delimiter: ...}}`, or "
            "`csv: {skip: N}` for N lines above the header."
        )
    return f"{message} If that is not the header, set `csv: {{skip: N}}` for the N lines above it."


def header_of(
    source: str, base: Path, *, csv: CsvSettings, wanted: Sequence[str], view: str | None = None
) -> list[str] | None:
    """The named columns as `open_source` spells them, or None when they cannot be known quickly."""
    if len(locations := locate(source, base)) > _MOST_HEADERS:
        return None
    options = ReadOptions(csv, None, wanted, Spelling(wanted), view)
    columns: list[str] = []
    for location in locations:
        if (names := location.format.reader.read_header(location, options)) is None:
            return None
        columns += options.spelling.of(filter(str.strip, names), source)
    return list(dict.fromkeys(columns))


def absent(needed: Iterable[Needed], columns: Sequence[str], source: str) -> Findings:
    for column, place in needed:
        if column not in columns:
            yield place, missing_column(column, columns, source)


def check_header(judgment: Judgment, replacement: str | None = None) -> Findings:
    """Reads no more than a header, and runs no user code."""
    origin = origin_of(judgment, replacement)
    if origin is None or origin.source.startswith("ref("):
        return
    try:
        wanted = [needed.column for each in judgment.lineage for needed in needed_columns(each)]
        columns = header_of(*origin, csv=judgment.root.spec.csv, wanted=wanted, view=judgment.root.spec.view)
    except ValueError:
        return  # A rule that cannot be read has been reported already.
    except SourceError as error:
        if not judgment.upstream:
            yield ("source",), str(error)
        return
    if columns is not None:
        yield from absent(needed_columns(judgment), columns, origin.source)
