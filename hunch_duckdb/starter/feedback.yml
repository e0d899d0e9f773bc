judgment: feedback
description: Sorts hotel guests' comments by topic, and flags those that ask for money back.

# Free, and runs on this machine. For a hosted engine, write for example jev-1.14.0 and set TYPESAFE_API_KEY.
model: local:google/flan-t5-base

# The comments are invented and model-labelled: a language model wrote them and their gold_ columns.
source: comments.csv
key: id
state: comment # The only column that the model sees.
redact: [secrets, emails]

questions:
  topic:
    type: choice
    instructions: What is the comment about?
    criteria:
      room: The bedroom, bed, bathroom, shower, heating, noise and cleanliness
      food: Breakfast, dinner, the restaurant, the bar and drinks
      staff: How the receptionists, porters and managers treated the guest
      location: The neighbourhood, nearby sights, transport and parking
    act: 0.7 # Below this probability, an answer is routed to `review`.
    gold: gold_topic
  wants_refund:
    type: noul # Yes or no.
    instructions: Does the guest ask for a refund?
    criteria:
      "true": They want their money back
    act: 0.7
    gold: gold_wants_refund

tests:
  topic: {min_accuracy: 0.8}
  wants_refund: {min_auroc: 0.9}

examples:
  - name: cold breakfast
    row: {comment: The breakfast eggs were cold.}
    expect: {topic: food}
