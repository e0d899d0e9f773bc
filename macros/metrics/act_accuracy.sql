{# Accuracy among the answers routed `act`. #}
{% macro act_accuracy() %}{{ return(adapter.dispatch("act_accuracy", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__act_accuracy(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    act=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key, act) -%}
    {{- hunch._share_of(graded, "correct", "route = 'act'", "nothing with gold was acted on", group_by_columns) -}}
{% endmacro %}
