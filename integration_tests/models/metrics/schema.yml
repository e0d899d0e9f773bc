# Each test twice, with limits on either side of the measured value.
version: 2

models:
  - name: answers
    columns:
      - name: urgent
        data_tests:
          - hunch.min_accuracy:
              name: min_accuracy_passes
              arguments: {gold: gold_urgent, threshold: 0.75}
          - hunch.min_accuracy:
              name: min_accuracy_fails
              arguments: {gold: gold_urgent, threshold: 0.76}
              config: &must_fail {error_if: "<1", warn_if: "<1"}
          - hunch.max_drift:
              name: max_drift_passes
              arguments: {recent: id > 4, threshold: 0.2}
          - hunch.max_drift:
              name: max_drift_fails
              arguments: {recent: id > 4, threshold: 0.01}
              config: *must_fail
          - hunch.min_auroc:
              name: min_auroc_passes
              arguments: {gold: gold_urgent, threshold: 0.81}
          - hunch.min_auroc:
              name: min_auroc_fails
              arguments: {gold: gold_urgent, threshold: 0.82}
              config: *must_fail
          - hunch.max_calibration_error:
              name: max_calibration_error_passes
              arguments: {gold: gold_urgent, threshold: 0.22}
          - hunch.max_calibration_error:
              name: max_calibration_error_fails
              arguments: {gold: gold_urgent, threshold: 0.21}
              config: *must_fail
          - hunch.min_act_accuracy:
              name: min_act_accuracy_passes
              arguments: {gold: gold_urgent, threshold: 0.8}
          - hunch.min_act_accuracy:
              name: min_act_accuracy_fails
              arguments: {gold: gold_urgent, threshold: 0.81}
              config: *must_fail
          - hunch.min_recall:
              name: min_recall_passes
              arguments: {gold: gold_urgent, threshold: 0.51}
          - hunch.min_recall:
              name: min_recall_fails
              arguments: {gold: gold_urgent, threshold: 0.52}
              config: *must_fail
          - hunch.max_brier:
              name: max_brier_passes
              arguments: {gold: gold_urgent, threshold: 0.19}
          - hunch.max_brier:
              name: max_brier_fails
              arguments: {gold: gold_urgent, threshold: 0.18}
              config: *must_fail
          - hunch.min_rate:
              name: min_rate_passes
              arguments: {threshold: 0.55}
          - hunch.min_rate:
              name: min_rate_fails
              arguments: {threshold: 0.56}
              config: *must_fail
          - hunch.max_rate:
              name: max_rate_passes
              arguments: {threshold: 0.56}
          - hunch.max_rate:
              name: max_rate_fails
              arguments: {threshold: 0.55}
              config: *must_fail
          - hunch.max_missed:
              name: max_missed_passes
              arguments: {gold: gold_urgent, threshold: 0.25}
          - hunch.max_missed:
              name: max_missed_fails
              arguments: {gold: gold_urgent, threshold: 0.24}
              config: *must_fail
          - hunch.max_false_alarms:
              name: max_false_alarms_passes
              arguments: {gold: gold_urgent, threshold: 0.25}
          - hunch.max_false_alarms:
              name: max_false_alarms_fails
              arguments: {gold: gold_urgent, threshold: 0.24}
              config: *must_fail
    data_tests:
      - hunch.min_auroc:
          name: bare_probabilities_pass
          arguments: {p_yes: p_urgent, gold: gold_urgent, threshold: 0.81}
          config: {where: p_urgent is not null}
      - hunch.min_act_accuracy:
          name: two_sided_act_passes
          arguments: {answer: urgent, gold: gold_urgent, threshold: 1, act: {"yes": 0.9, "no": 0.8}}
      - hunch.min_accuracy:
          name: whole_set_passes
          arguments: {answer: {urgent: urgent, billing: billing}, gold: gold_tags, threshold: 0.625}
      - hunch.max_rate:
          name: rule_over_two_answers_passes
          arguments:
            rule: urgent.label = 'yes' and billing.label = 'yes'
            answer: [urgent, billing]
            threshold: 0.23
      - hunch.min_accuracy:
          name: one_group_fails
          arguments: {answer: urgent, gold: gold_urgent, threshold: 0.7, group_by_columns: [team]}
          config: {error_if: "<> 1", warn_if: "<> 1"}
      - hunch.min_auroc:
          name: one_class_fails
          arguments: {answer: urgent, gold: gold_urgent, threshold: 0}
          config: {<<: *must_fail, where: team = 'b'}
      - hunch.min_accuracy:
          name: no_rows_fails
          arguments: {answer: urgent, gold: gold_urgent, threshold: 0}
          config: {<<: *must_fail, where: id < 0}
      - hunch.min_act_accuracy:
          name: nothing_acted_on_fails
          arguments: {answer: topic, gold: gold_topic, threshold: 0}
          config: *must_fail
      - hunch.min_accuracy:
          name: gold_outside_the_labels_fails
          arguments: {answer: topic, gold: gold_tags, threshold: 0, labels: [billing, login], key: id}
          config: *must_fail
