{# The share of gold-yes rows not dismissed. Without `act` nobody reviews, so every "no" dismisses its row. #}
{% macro recall() %}{{ return(adapter.dispatch("recall", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__recall(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    act=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key, act) -%}
    {{- hunch._share_of(
        graded, "label = 'yes' or route = 'review'", "gold = 'yes'", "no row has gold yes", group_by_columns, yes_no=true
    ) -}}
{% endmacro %}
