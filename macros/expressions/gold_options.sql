{# A multi's gold as a list of options, in the order of `options`. NULL without gold, or if it is unreadable. #}
{% macro gold_options() %}{{ return(adapter.dispatch("gold_options", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__gold_options(gold, options) -%}
    {%- set chosen = "string_split(" ~ hunch._option_set("_gold_text", options) ~ ", '|')" -%}
    {{ hunch._let("_chosen", hunch._let("_gold_text", hunch._cell(gold), chosen),
        "if(_chosen is null, null, list_filter(" ~ hunch._texts(options) ~ ", lambda _option: list_contains(_chosen, _option)))"
    ) }}
{%- endmacro %}
