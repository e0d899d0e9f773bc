{#
    Enforces a spec's own `tests` and `examples` on the answers that a model holds.

    The plugin, or else `hunch fill`, reads the spec and writes the query, from the same plan and macros as `hunch test`.
#}
{% test spec_tests(model, column_name=none, judgment=none, answers=none) %}
    {{- return(adapter.dispatch("test_spec_tests", "hunch")(model, column_name, judgment, answers)) -}}
{% endtest %}

{% macro default__test_spec_tests(model, column_name, judgment, answers) %}
    {#- A check with `severity: warn` is among the rows, but makes the test warn instead of fail. -#}
    {{- config(error_if="> 0 and bool_or(severity = 'error')") -}}
    {{- hunch._skip_static_analysis() -}}
    {%- do hunch._require("judgment", judgment) -%}
    {%- do hunch._require("answers", answers or column_name) -%}
    {%- if hunch._is_empty_run() -%}
        {{ hunch.failing_checks(none, model) }}
    {%- elif execute and flags.INTROSPECT is not false -%}
        {%- set request = {
            "judgment": judgment,
            "relation": model | string,
            "answers": answers or column_name,
            "testing": flags.WHICH in ["test", "build", "retry"],
        } -%}
        {%- if hunch._has_plugin() -%}
            {%- set plan = fromjson(run_query("select hunch_spec_tests(" ~ hunch._text(tojson(request)) ~ ")").rows[0][0]) -%}
        {%- else -%}
            {%- set plan = hunch._published_plan(request) -%}
        {%- endif -%}
        {%- if plan.get("problem") -%}
            select 'error' as severity where error({{ hunch._text("hunch: " ~ plan["problem"]) }})
        {%- else -%}
            {%- for note in plan["notes"] if request["testing"] -%}{%- do log("hunch: " ~ note, info=true) -%}{%- endfor -%}
            {#- Errors come first, or dbt's `limit` could leave only warnings. #}
            {{ hunch.failing_checks(plan["sql"], model) }} order by severity
        {%- endif -%}
    {%- else -%}
        select error('hunch.spec_tests needs a connection to read the spec') as severity from {{ model }}
    {%- endif -%}
{% endmacro %}
