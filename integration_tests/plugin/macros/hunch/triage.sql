{# Written by `hunch sync` from "hunch/triage.yml". Commit it, and do not edit it. #}
{% macro triage() -%}
    {#-
        urgent (yes/no): Is it urgent?
        team (choice): Which team?
        (tests, metrics and examples: 683756687e542b08)
    -#}
    {{ hunch.call("triage", "02b17193f320ec55", ["subject", "body"], kwargs, varargs,
        "struct(\"urgent\" struct(\"label\" varchar, \"p\" double, \"route\" varchar, \"p_yes\" double), \"team\" struct(\"label\" varchar, \"p\" double, \"route\" varchar, \"p_yes\" double))") }}
{%- endmacro %}

{% macro triage_columns(answers="answers", prefix="") -%}
    {{ hunch._flat_columns(answers, prefix, [
        ["urgent", "(_hunch_answers).\"urgent\".label"],
        ["urgent_p", "(_hunch_answers).\"urgent\".p"],
        ["urgent_pyes", "(_hunch_answers).\"urgent\".p_yes"],
        ["urgent_route", "(_hunch_answers).\"urgent\".route"],
        ["team", "(_hunch_answers).\"team\".label"],
        ["team_p", "(_hunch_answers).\"team\".p"],
    ]) }}
{%- endmacro %}
