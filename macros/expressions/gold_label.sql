{# The one label that gold gives a row, or NULL if unreadable. Of two that it accepts, the answer's, else the first. #}
{% macro gold_label() %}{{ return(adapter.dispatch("gold_label", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__gold_label(gold, answer, labels=none) -%}
    {%- set chosen -%}
        case
            when list_count(_accepted) < len(_accepted) then null
            when list_contains(_accepted, ({{ answer }}).label) then ({{ answer }}).label
            else _accepted[1]
        end
    {%- endset -%}
    {%- set accepted = hunch._parts(hunch._cell(gold), hunch._meant_label("_part", "(" ~ answer ~ ")", labels)) -%}
    {{ hunch._let("_accepted", accepted, chosen) }}
{%- endmacro %}
