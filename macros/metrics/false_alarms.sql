{# Of the rows where a rule holds on the answers, the share where it does not hold on gold. #}
{% macro false_alarms() %}{{ return(adapter.dispatch("false_alarms", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__false_alarms(relation, rule=none, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, key=none) %}
    {%- set holds = hunch._rule_answer(rule, answer, p_yes, gold) -%}
    {%- set graded = hunch._graded(relation, holds, gold, none, weight, group_by_columns, none, key) -%}
    {{- hunch._share_of(
        graded, "not correct", "label = 'yes'", "the rule holds on no row with gold", group_by_columns, yes_no=true
    ) -}}
{% endmacro %}
