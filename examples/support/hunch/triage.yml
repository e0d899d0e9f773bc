judgment: triage
description: Sends each message to an outdoor shop's support desk to a team, and flags refunds and cancellations.
model: local:google/flan-t5-base
source: ../seeds/messages.csv
key: id
state: message
calibration: triage.calibration.json

questions:
  team:
    type: choice
    instructions: Which team should answer this message?
    criteria:
      billing: Charges, payments, invoices, discount codes and subscription fees
      shipping: Where an order is, delivery times and addresses, tracking, couriers and lost parcels
      returns: Sending back or exchanging an item that is faulty, damaged, unwanted or the wrong size
      account: Logging in, passwords, profile settings, privacy and closing an account
      product: Questions about the features, materials, sizing and stock of outdoor gear and clothing
    act: 0.8
    gold: gold_team
  wants_refund:
    type: noul
    instructions: Does the customer ask for a refund?
    criteria:
      "true": They want their money back
    act: {yes: 0.9, no: 0.7}
    gold: gold_wants_refund
  wants_to_cancel:
    type: noul
    instructions: Does the customer want to cancel something?
    criteria:
      "true": They want to end a subscription, close an account or call off an order
    act: {yes: 0.9, no: 0.7}
    gold: gold_wants_to_cancel

# Each limit sits a little short of what the local model measures. `dbt build` and `hunch test` both enforce them.
tests:
  team: {min_accuracy: 0.8, min_act_accuracy: 0.9, max_calibration_error: 0.08}
  wants_refund: {min_auroc: 0.95, min_act_accuracy: 0.9, max_calibration_error: 0.08}
  wants_to_cancel: {min_auroc: 0.95, min_act_accuracy: 0.9, max_calibration_error: 0.08}
