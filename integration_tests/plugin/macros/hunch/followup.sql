{# Written by `hunch sync` from "hunch/followup.yml". Commit it, and do not edit it. #}
{% macro followup() -%}
    {#-
        call (yes/no): Should we phone them?
        (tests, metrics and examples: 1f691dba1d21cc6d)
    -#}
    {{ hunch.call("followup", "5874a8a83dfa5d7d", ["subject", "body"], kwargs, varargs,
        "struct(\"call\" struct(\"label\" varchar, \"p\" double, \"route\" varchar, \"p_yes\" double))") }}
{%- endmacro %}

{% macro followup_columns(answers="answers", prefix="") -%}
    {{ hunch._flat_columns(answers, prefix, [
        ["call", "(_hunch_answers).\"call\".label"],
        ["call_p", "(_hunch_answers).\"call\".p"],
        ["call_pyes", "(_hunch_answers).\"call\".p_yes"],
    ]) }}
{%- endmacro %}
