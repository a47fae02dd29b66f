version: 1
name: A script
description: A script forces one token, feeds "rolls lived under the", selects a place, and then lets the model go on.
prompt: "Once upon a time, "
seed: 1
sampling: {temperature: 0}
script:
  - {biases: [{text: " t", exact: true, bias: 100}], max_tokens: 1}
  - {feed: "rolls lived under the ", name: place, select: {options: [bridge, bed]}}
  - {feed: ". They", max_tokens: 8}
