{# The body of each macro that `hunch sync` writes: checks the arguments and the spec's stamp, and gives the SQL. #}
{% macro call(judgment, stamp, columns, named, positional, result_type=none) %}
    {%- if positional or named.keys() | sort(case_sensitive=true) != columns | sort(case_sensitive=true) -%}
        {%- do hunch._refuse(
            judgment ~ "() takes exactly these arguments, by name: " ~ columns | join(", ") ~ ". It was given "
            ~ ("some by position" if positional else named.keys() | join(", ") or "none")
            ~ ". If the spec has changed, run `hunch sync`."
        ) -%}
    {%- endif -%}
    {%- set arguments, values = [], [] -%}
    {%- for column in columns -%}
        {%- if named[column] is not string or not named[column] | trim -%}
            {%- do hunch._refuse("in " ~ judgment ~ "(), give `" ~ column ~ "` a column or other SQL, in quotes.") -%}
        {%- endif -%}
        {%- do arguments.append('"' ~ column | replace('"', '""') ~ '" := ' ~ named[column]) -%}
        {%- do values.append(named[column]) -%}
    {%- endfor -%}
    {%- if execute and flags.INTROSPECT is not false -%}
        {%- if not hunch._has_plugin() -%}
            {%- do return(hunch._published_call(judgment, stamp, result_type, values)) -%}
        {%- elif hunch._stamps().get(judgment) != stamp -%}
            {%- do hunch._refuse(
                "the macro " ~ judgment ~ " is out of date: its spec has changed, or the plugin does not load it. "
                ~ "To update it, run `hunch sync`."
            ) -%}
        {%- endif -%}
    {%- endif -%}
    {%- do return('"' ~ judgment ~ '"(' ~ arguments | join(", ") ~ ")") -%}
{% endmacro %}


{# `hunch fill` compiles models as they are without the plugin, even where there is one. #}
{% macro _has_plugin() %}
    {%- do return(
        var("hunch_filling", none) is none and run_query("select count(getvariable('hunch_stamps'))").rows[0][0] > 0
    ) -%}
{% endmacro %}


{# Each function's stamp, as the plugin has loaded it. #}
{% macro _stamps() %}
    {%- do return(hunch._from_plugin("hunch_stamps")) -%}
{% endmacro %}


{% macro _from_plugin(variable) %}
    {%- set value = run_query("select getvariable('" ~ variable ~ "')::varchar").rows[0][0] -%}
    {%- if not value -%}
        {%- do hunch._refuse("this needs the plugin. Add `module: dbt_hunch` under `plugins` in profiles.yml.") -%}
    {%- endif -%}
    {%- do return(fromjson(value)) -%}
{% endmacro %}
