{# One option's yes/no gold, from a multi's. An unreadable cell is put in brackets, so that it stays unreadable. #}
{% macro option_gold() %}{{ return(adapter.dispatch("option_gold", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__option_gold(gold, option, options) -%}
    {%- if option not in options -%}{%- do hunch._refuse("`" ~ option ~ "` is not among the options.") -%}{%- endif -%}
    {%- set cell = hunch._cell(gold) -%}
    case list_contains(string_split({{ hunch._option_set(cell, options) }}, '|'), {{ hunch._text(option) }})
        when true then 'yes'
        when false then 'no'
        else '[' || {{ cell }} || ']'
    end
{%- endmacro %}
