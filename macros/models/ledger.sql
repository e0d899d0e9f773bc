{# The store's ledger as a relation: spend by run, node, judgment and model. In dbt, `run` is the invocation_id. #}
{% macro ledger() %}{{ return(adapter.dispatch("ledger", "hunch")()) }}{% endmacro %}

{% macro default__ledger() -%}
    {%- if execute and flags.INTROSPECT is not false -%}{%- do hunch._stamps() -%}{%- endif -%}
    (
        select unnest(from_json(_hunch_ledger(0), '[{
            "run": "varchar", "node": "varchar", "judgment": "varchar", "model": "varchar",
            "started_at": "timestamp", "requests": "bigint", "input_tokens": "bigint", "output_tokens": "bigint",
            "dollars": "double", "unconfirmed": "bigint"
        }]'), recursive := true)
    )
{%- endmacro %}
