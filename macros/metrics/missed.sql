{# Of the rows where a rule does not hold on the answers, the share where it holds on gold. #}
{% macro missed() %}{{ return(adapter.dispatch("missed", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__missed(relation, rule=none, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, key=none) %}
    {%- set holds = hunch._rule_answer(rule, answer, p_yes, gold) -%}
    {%- set graded = hunch._graded(relation, holds, gold, none, weight, group_by_columns, none, key) -%}
    {{- hunch._share_of(
        graded, "not correct", "label = 'no'", "the rule holds on every row with gold", group_by_columns, yes_no=true
    ) -}}
{% endmacro %}
