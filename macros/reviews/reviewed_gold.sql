{# Gold after review: the verdict's label, NULL if the verdict drops the row, or else the answer key's cell. #}
{% macro reviewed_gold() %}{{ return(adapter.dispatch("reviewed_gold", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__reviewed_gold(gold, review="review") -%}
    case
        when ({{ review }}).verdict in ('ambiguous', 'needs_context') then null
        else coalesce(({{ review }}).label, cast(({{ "null" if gold is none else gold }}) as varchar))
    end
{%- endmacro %}
