{# The weighted share of answers that are right. #}
{% macro accuracy() %}{{ return(adapter.dispatch("accuracy", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__accuracy(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {{- hunch._share_of(graded, "correct", "true", "every weight is 0", group_by_columns) -}}
{% endmacro %}
