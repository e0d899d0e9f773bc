{#
    The body of a generic test: the rows of `checks` that did not pass.

    dbt prints only how many rows a test returned, so the checks are also run here and their messages logged. That
    happens only for commands that run tests: `compile` and `docs generate` must not read a view that asks a model.
    If all pass, dbt need not run them again. It must for a view of the failures, which outlives this run, and in
    dbt 2, which may render a test before its model is built.
#}
{% macro failing_checks() %}{{ return(adapter.dispatch("failing_checks", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__failing_checks(checks, relation) %}
    {{- hunch._skip_static_analysis() -}}
    {%- if hunch._is_empty_run() -%}
        {%- do log("hunch: " ~ model.name ~ " is NOT RUN, because --empty leaves no rows to measure", info=true) -%}
        {%- do return("select 'error' as severity where false") -%}
    {%- endif -%}
    {%- if execute and flags.WHICH in ["test", "build", "retry"] -%}
        {%- set table = model.sources[0][1] if model.sources else (model.file_key_name or model.name).split(".")[-1] -%}
        {%- set tested = table ~ ("." ~ model.column_name if model.column_name else "") -%}
        {%- if "__dbt__cte__" in relation | string -%}
            {#- dbt adds an ephemeral model's SQL only after this macro has run. -#}
            {%- do log("hunch " ~ tested ~ " is ephemeral: use --store-failures to see measured values", info=true) -%}
        {%- else -%}
            {%- set shown = run_query(
                "select passed::integer, message, count(*) over () from (" ~ checks ~ ") order by all limit 20"
            ).rows -%}
            {%- for row in shown -%}
                {%- do log("hunch " ~ ("met" if row[0] else "NOT MET") ~ " on " ~ tested ~ ": " ~ row[1], info=true) -%}
            {%- endfor -%}
            {%- if shown and shown[0][2] > shown | length -%}
                {%- do log("hunch: " ~ (shown[0][2] - shown | length) ~ " more on " ~ tested ~ " not shown", info=true) -%}
            {%- endif -%}
            {%- if shown and shown[0][0] and not hunch._is_dbt_2() and model.config.get("store_failures_as") != "view" -%}
                {%- do return("select * from (" ~ checks ~ ") where /* every check was met a moment ago */ false") -%}
            {%- endif -%}
        {%- endif -%}
    {%- endif -%}
    select * from ({{ checks }}) where not passed
{% endmacro %}


{# dbt 2's own SQL parser does not know all of DuckDB's syntax, and would warn of errors that are none. #}
{% macro _skip_static_analysis() -%}
    {{ config(static_analysis="off") if hunch._is_dbt_2() else "" }}
{%- endmacro %}


{% macro _is_dbt_2() %}
    {%- do return(dbt_version is defined and dbt_version[0] != "1") -%}
{% endmacro %}


{% macro _is_empty_run() %}
    {%- do return(execute and invocation_args_dict is defined and invocation_args_dict.get("empty")) -%}
{% endmacro %}


{% macro _tested_answer(column_name, answer, p_yes) %}
    {%- do return(column_name if answer is none and p_yes is none else answer) -%}
{% endmacro %}
