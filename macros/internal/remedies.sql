{# SQL for the sentence that follows a failed check, naming the command that can fix it. It reads `reason`. #}
{# `scope` holds the options that keep `hunch calibrate` to the question that failed. #}
{% macro _remedy(name, threshold, spec, scope) -%}
    {%- set calibrate, review = "`hunch calibrate " ~ spec ~ scope ~ "`", "`hunch review " ~ spec ~ "`" -%}
    {%- set accuracy = "`hunch calibrate " ~ spec ~ scope ~ " --accuracy " ~ ([threshold | float, 0.999] | min) ~ "`" -%}
    {%- set try_changes = "Try another wording or engine, and compare with `hunch diff " ~ spec ~ " --against git:HEAD`" -%}
    {%- set remedies = {
        "max_calibration_error": "Run " ~ calibrate ~ " to correct the probabilities, or again with more gold.",
        "max_brier": "Run " ~ calibrate ~ " to correct the probabilities, or again with more gold.",
        "min_act_accuracy": "Run " ~ accuracy ~ " to set an act that keeps it.",
        "min_recall": "Run " ~ calibrate ~ ", or raise the act for no. With few gold yes rows, add some with " ~ review ~ ".",
        "max_drift": "Run " ~ review ~ " to see whether the recent answers are right.",
        "min_rate": "Run " ~ review ~ " to see whether the answers are right, and " ~ calibrate ~ " if they lean one way.",
        "max_flip_rate": try_changes ~ ".",
    } -%}
    {%- do remedies.update({"max_rate": remedies.min_rate, "higher": remedies.min_rate}) -%}
    case
        when reason is null
            then {{ hunch._text(". " ~ remedies.get(name, try_changes ~ ", or train on your gold with `hunch distill " ~ spec ~ "`.")) }}
        when reason = 'nothing with gold was acted on' and {{ name == "min_act_accuracy" }} then {{ hunch._text(". " ~ remedies.min_act_accuracy) }}
        when regexp_matches(reason, '^(no row has|gold has one class|no answer key)') then {{ hunch._text(". Add gold with " ~ review ~ ".") }}
        when ends_with(reason, '`weights` counts') then '. Measure some of its rows, or set its share to 0.'
        when regexp_matches(reason, '^[0-9,]+ failed answer') then {{ hunch._text(". Ask again with `hunch run " ~ spec ~ "` or `dbt build`.") }}
    end
{%- endmacro %}


{% macro _without_remedy(message) -%}
    regexp_replace({{ message }}, '\. (Run|Try|Add|Ask) [^`]*`hunch .*', '')
{%- endmacro %}
