{# The share of rows where a rule holds. `gold` is ignored: it lets all rule macros take the same arguments. #}
{% macro rate() %}{{ return(adapter.dispatch("rate", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__rate(relation, rule=none, answer=none, p_yes=none, weight=none, group_by_columns=none, key=none, gold=none) %}
    {%- set holds = hunch._rule_answer(rule, answer, p_yes, none) -%}
    {%- set graded = hunch._graded(relation, holds, none, none, weight, group_by_columns, none, key, needs_gold=false) -%}
    {{- hunch._share_of(
        graded, "label = 'yes'", "true", "every weight is 0", group_by_columns, yes_no=true, needs_gold=false
    ) -}}
{% endmacro %}
