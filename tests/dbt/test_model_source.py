"""`source: dbt(model)`. Each read starts dbt, so there are few."""

import json
import shutil

import duckdb
import pytest

from tests.dbt_support import DbtProject

PROFILES = """
scratch:
  target: dev
  outputs:
    dev: {type: duckdb, path: dev.duckdb}
    prod: {type: duckdb, path: prod.duckdb, schema: sales, plugins: [module: dbt_hunch]}
"""
SPEC = """
judgment: t
model: jev-1.14.0
source: dbt(tickets)
key: id
state: [body, tags, big]
questions:
  urgent: {type: noul, instructions: "Is it urgent?", gold: gold}
tests:
  urgent: {min_accuracy: 1}
"""
ROWS = "select 1 as ID, 'p=0.9' as body, ['a b'] as tags, 2::hugeint << 70 as big, true as gold"


@pytest.fixture
def shop(tmp_path, project_at, monkeypatch):
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    files = {"profiles.yml": PROFILES, "models/tickets.sql": "{{ config(alias='all_tickets') }}" + ROWS}
    DbtProject.create(tmp_path / "shop", files | {"hunch/t.yml": SPEC, "hunch/broken.yml": "judgment: b"})
    shutil.rmtree(tmp_path / "shop/dbt_packages")
    return project_at(tmp_path)


def test_a_model_is_linted_unbuilt_and_read_on_the_chosen_target(shop, engine, store_path):
    assert shop.hunch("lint", "shop/hunch/t.yml").exit_code == 0
    unbuilt = shop.hunch("test", "shop/hunch/t.yml")
    assert unbuilt.exit_code == 1
    assert "dbt build --select +tickets" in " ".join(unbuilt.output.split())

    with duckdb.connect("shop/prod.duckdb") as con:
        con.execute(f"create schema sales; create table sales.all_tickets as {ROWS}")
    tested = shop.hunch("test", "shop/hunch/t.yml", "--target", "prod")
    assert tested.exit_code == 0, tested.output
    assert [call.state for call in engine.calls] == [{"body": "p=0.9", "tags": '["a b"]', "big": str(2**71)}]
    assert json.loads((store_path.parent / "target/t.json").read_bytes())["options"]["target"] == "prod"


def test_lint_needs_a_name_and_a_project(shop):
    assert "names no model" in shop.hunch("lint", "shop/hunch/t.yml", "--source", "dbt()").output
    assert "no dbt_project.yml" in shop.hunch("lint", "shop/hunch/t.yml", "--source", "dbt(tickets)").output
