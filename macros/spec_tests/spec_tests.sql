{#
    Enforces a spec's own `tests` and `examples` on the answers that a model holds.

    The plugin reads the spec and writes the query, from the same plan and macros as `hunch test`.
#}
{% test spec_tests(model, column_name=none, judgment=none, answers=none) %}
    {{- return(adapter.dispatch("test_spec_tests", "hunch")(model, column_name, judgment, answers)) -}}
{% endtest %}

{% macro default__test_spec_tests(model, column_name, judgment, answers) %}
    {#- A check with `severity: warn` is among the rows, but makes the test warn instead of fail. -#}
    {{- config(error_if="> 0 and bool_or(severity = 'error')") -}}
    {%- do hunch._require("judgment", judgment) -%}
    {%- do hunch._require("answers", answers or column_name) -%}
    {%- if execute and flags.INTROSPECT is not false -%}
        {%- do hunch._stamps() -%}
        {%- set request = {
            "judgment": judgment,
            "relation": model | string,
            "answers": answers or column_name,
            "testing": flags.WHICH in ["test", "build", "retry"],
        } -%}
        {%- set plan = fromjson(run_query("select hunch_spec_tests(" ~ hunch._text(tojson(request)) ~ ")").rows[0][0]) -%}
        {%- if request.testing -%}
            {%- for note in plan.notes -%}{%- do log("hunch: " ~ note, info=true) -%}{%- endfor -%}
        {%- endif -%}
        {#- Errors come first, or dbt's `limit` could leave only warnings. #}
        {{ hunch.failing_checks(plan.sql, model) }} order by severity
    {%- else -%}
        select error('hunch.spec_tests needs a connection to read the spec') as severity from {{ model }}
    {%- endif -%}
{% endmacro %}
