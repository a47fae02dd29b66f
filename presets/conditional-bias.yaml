version: 1
name: A bias that reads the context
description: >-
  "water" is held back only where the model is also weighing other drinks, so it leaves the glass and the fish keeps it.
prompt: When I am thirsty I drink a glass of
seed: 1
sampling: {temperature: 0}
biases:
  - {text: water, bias: -12, when: {candidates: [milk, juice, wine], top_k: 20}}
script:
  - {name: drink, max_tokens: 1}
  - {name: habitat, feed: . A fish cannot live out of, max_tokens: 1}
