{# A row's population share over its sample share. NULL, which no statistic accepts, for a value not listed. #}
{% macro population_weight() %}{{ return(adapter.dispatch("population_weight", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__population_weight(by, population) -%}
    {%- if population is not mapping or not population -%}
        {%- do hunch._refuse("`population` must map each value to its share.") -%}
    {%- endif -%}
    {%- set value = hunch._cell(by) -%}
    (
        case {{ value }}
            {%- for name, share in population.items() %}
            when {{ hunch._text(name) }} then {{ hunch._share("population", share) }}
            {%- endfor %}
        end * count(*) over () / count(*) over (partition by {{ value }})
    )
{%- endmacro %}
