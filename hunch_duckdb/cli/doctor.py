import os
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import pyarrow as pa
import yaml

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say_wrapped, shown_path
from hunch_duckdb.commands.session import command_budget
from hunch_duckdb.dbt.functions import load_functions
from hunch_duckdb.dbt.generated import find_project, pending_changes
from hunch_duckdb.dbt.profile import Profile
from hunch_duckdb.dbt.settings import read_settings
from hunch_duckdb.display import counted
from hunch_duckdb.engines.plugin import Plugin, installed_plugins
from hunch_duckdb.engines.registry import is_built_in
from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.engines.settings import list_price
from hunch_duckdb.errors import BudgetError, EngineError, HunchError, StoppedError, StoreError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.remote.billing import enforceable_price
from hunch_duckdb.remote.budget import budgets_for, format_dollars
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.store.journal import Account, charge_line
from hunch_duckdb.store.store import Store

_QUESTION, _ROW = "Is this about the weather?", "It will rain all day tomorrow."
_COLORS = {"ok": "green", "note": "yellow", "FAIL": "red"}


class Finding(NamedTuple):
    status: str
    text: str


Findings = Iterator[Finding]
ok, note, failed = (partial(Finding, status) for status in _COLORS)


@click.command("doctor")
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@options.model
@options.target
@options.max_cost
def command(path: Path | None, model: str | None, target: str | None, max_cost: float | None) -> None:
    """Check the engines, the store and dbt, and say how to fix what is wrong.

    Each engine of the spec is asked one tiny made-up question. None of your rows is read or sent.
    Without PATH, give --model. Exits 1 if a check fails.

    \b
    Examples:
      hunch doctor hunch/triage.yml
      hunch doctor --model openai-decisions:gpt-6-luna
    """
    if path:
        project = load_project(path, model=model, target=target)
    elif model:
        project = load_project(_test_spec(model))
    else:
        raise click.UsageError("Give a spec, or an engine with --model.")
    pipeline = pipeline_for(project, command_budget(project, max_cost))
    passed = [_report("Store", partial(_check_store, pipeline.store))]
    users: dict[str, list[Judgment]] = {}
    for judgment in project.judgments.values():
        for each in judgment.models:
            users.setdefault(each, []).append(judgment)
    for each, judgments in users.items():
        passed.append(_report(f"Engine {each}", partial(_check_engine, pipeline, each, judgments, passed[0])))
    if dbt_project := _dbt_project(project.base):
        passed.append(_report("dbt", partial(_check_dbt, dbt_project, pipeline.store)))
    if not all(passed):
        raise HunchError("Fix what failed, and run `hunch doctor` again.")


def _report(title: str, check: Callable[[], Findings]) -> bool:
    """Shows each finding as it comes. An error is the last one, since later steps build on earlier ones."""

    def findings() -> Findings:
        try:
            yield from check()
        except StoppedError:
            raise
        except HunchError as error:
            yield failed(str(error))

    say_wrapped(title, bold=True)
    passed = True
    for status, text in findings():
        say_wrapped(text, f"  {status:<6}", color=_COLORS[status])
        passed &= status != "FAIL"
    return passed


def _check_store(store: Store) -> Findings:
    nearest = next(each for each in (store.path, *store.path.parents) if os.path.lexists(each))
    if nearest != store.path and not nearest.is_dir():
        raise StoreError(f"{nearest} is not a folder, so no store can be made in it. Change HUNCH_STORE.")
    if not os.access(nearest, os.W_OK):
        raise StoreError(f"{nearest} cannot be written. Fix its permissions, or set HUNCH_STORE elsewhere.")
    if nearest == store.path:
        spent = format_dollars(sum(store.ledger()["dollars"].to_pylist()))
        yield ok(f"{shown_path(store.path)} opens, and its ledger shows {spent} spent.")
    else:
        yield ok(f"{shown_path(store.path)} will be made when it is first needed.")
    if store.shared:
        store.shared.require_writable()
        yield ok("The shared store can be written.")


def _test_spec(model: str) -> dict[str, object]:
    question = {"type": "noul", "instructions": _QUESTION}
    return {"judgment": "doctor", "model": model, "state": "text", "questions": {"test": question}}


def _check_engine(pipeline: Pipeline, model: str, judgments: Sequence[Judgment], store_ok: bool) -> Findings:
    prefix = model.partition(":")[0]
    if is_built_in(prefix) and (ignored := installed_plugins().get(prefix)):
        yield note(f"The plugin {ignored[0].value} is ignored, because {prefix}: is built in.")
    engine = pipeline.engine(judgments[0], model)
    if engine.trained:
        yield ok("The student's files open. It answers only its own questions, so it was not asked.")
        return
    if engine.remote:
        yield from _check_settings(engine, pipeline)
        if not store_ok:
            yield note("It was not asked, because the store could not record the cost.")
            return
    served, dollars = yield from _ask(pipeline, model, judgments[0].base)
    if engine.remote and served:
        escalations = ((each, None if each.spec.model == model else model) for each in judgments)
        keys = [
            key for each, to in escalations for key in pipeline.resolver(each, escalation=to).keys.values()
        ]
        yield ok(f"The server calls the model {served!r:.100}.")
        if other := engine.other_version(served, pipeline.store.writer.served_versions(keys)):
            yield failed(
                f"The stored answers came from {other!r:.100}, so a run that needs more will stop. Pin that "
                "version in `model`, or remove them with `hunch store prune --model`."
            )
    if engine.remote and not engine.price:
        yield from _check_unpriced(engine, served, dollars)


def _check_settings(engine: RemoteEngine, pipeline: Pipeline) -> Findings:
    endpoint = engine.endpoint
    yield ok(f"Questions go to {endpoint.url}.")
    has_key = bool(os.environ.get(endpoint.key_variable, "").strip())
    if endpoint.key_required and not has_key and not endpoint.login:
        raise EngineError(f"There is no key. Set {endpoint.key_variable}.")
    if endpoint.credentials()[1]:
        yield ok(f"The key comes from {'the URL' if endpoint.login else endpoint.key_variable}.")
    elif not isinstance(engine, Plugin):
        yield ok(f"No key is sent. If the server needs one, set {endpoint.key_variable}.")
    enforceable_price(engine, budgets_for(pipeline.budget))
    if isinstance(engine, Plugin):
        yield ok(
            "It prices its own calls." if engine.price.input else "It has no `worst_cost`, so counts as free."
        )
    elif price := engine.price:
        read, written = format_dollars(price.input * 1e6), format_dollars(price.output * 1e6)
        yield ok(f"A million tokens cost {read} as input and {written} as output.")
    else:
        yield note(
            "The price is unknown, so a run with a cap of your own will ask nothing. Set "
            f"{engine.price_variable} to its dollars per million tokens (0 if it is free)."
        )


def _check_unpriced(engine: RemoteEngine, served: str | None, dollars: float) -> Findings:
    """Without a price, the default cap counts only the cost that each reply reveals."""
    if not dollars:
        yield note("Its reply reveals no cost either, so the default cap cannot protect you.")
    elif served and (listed := list_price(engine.provider, served)):
        yield note(
            "Until you set a price, the default cap counts its replies at that model's list price. To use it "
            f"for any cap, set {engine.price_variable}={listed.input * 1e6:g},{listed.output * 1e6:g}."
        )


def _ask(pipeline: Pipeline, model: str, base: Path) -> Generator[Finding, None, tuple[str | None, float]]:
    """Gives the version that answered, and the cost. A store of its own makes it ask every time."""
    with TemporaryDirectory() as folder:
        store = Store(Path(folder, "store.duckdb"))
        test = Pipeline(load_project(_test_spec(model), base), store, pipeline.budget)
        run = test.new_run(on_error="null")
        try:
            judged = test.judge({"text": pa.array([_ROW])}, run)
            keys = test.resolver(test.project.last).keys.values()
            served = min(store.writer.served_versions(keys), default=None)
        except (BudgetError, EngineError) as error:
            # Its cause has the reason alone, without the advice on running a spec again.
            raise EngineError(str(error.__cause__ or error)) from error
        finally:
            store.writer.checkpoint()
            if run.tally.charges.requests:
                pipeline.store.create()
                account = Account(run.id, None, "hunch doctor", model)
                pipeline.store.writer.append(charge_line(account, run.tally.charges))
    if run.tally.failures:
        raise EngineError(
            f"It gave no probabilities: {min(run.tally.failures)}. Check the model's name, or use another."
        )
    p_yes = judged.first_row()["test"]["p_yes"]
    cost = f" It cost {format_dollars(dollars)}." if (dollars := run.tally.charges.dollars) else ""
    if p_yes > 0.5:
        yield ok(f"It gives probabilities: {p_yes:.2f} that a rain forecast is about the weather.{cost}")
    else:
        yield note(
            f"It gives only {p_yes:.2f} that a rain forecast is about the weather.{cost} "
            "Measure it with `hunch test`."
        )
    return served, dollars


def _dbt_project(base: Path) -> Path | None:
    with suppress(HunchError):
        return find_project(base)
    return None


def _check_dbt(folder: Path, checked: Store) -> Findings:
    if not (find_spec("dbt_common") or shutil.which("dbt")):
        yield failed("dbt is not installed. Install the `dbt` extra, or put your own on the PATH.")
    profile = Profile.find({"project_dir": str(folder)}, {})
    settings = read_settings(profile.plugin_config or {}, {}, profile.target)
    where = f"The target {profile.target!r} in {shown_path(profile.file)}"
    if profile.plugin_config is None:
        yield note(
            f"{where} has no plugin. Add `plugins: [{{module: dbt_hunch}}]`, unless you use `hunch fill`."
        )
    else:
        yield ok(f"{where} loads the plugin.")
    if settings.model:
        yield note(
            f"That target uses {settings.model} in place of the specs' engines. Check it with --model."
        )
    project = yaml.safe_load((folder / "dbt_project.yml").read_bytes())
    if (folder / project.get("packages-install-path", "dbt_packages") / "hunch").is_dir():
        yield ok("The hunch package is installed.")
    else:
        yield failed("The hunch package is not installed. List it in packages.yml, and run `dbt deps`.")
    if changes := pending_changes(folder, [folder / each for each in settings.specs or ()]):
        yield failed(f"`hunch sync` would change {counted(len(changes), 'file')}. Run it.")
    else:
        yield ok("The generated macros are up to date.")
    # The profile may give dbt another store than the command line's.
    stores = (each.pipeline.store for each in load_functions(folder, settings.specs, settings).values())
    for store in {(each.path, each.shared): each for each in stores}.values():
        if store.path != checked.path or store.shared:
            yield from _check_store(store)
