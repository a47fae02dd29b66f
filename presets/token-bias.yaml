version: 1
name: A token bias
description: Adding 6 to one word's logit turns the pet into a cat.
prompt: My favourite pet is a
seed: 1
max_tokens: 12
sampling: {temperature: 0}
biases:
  - {text: cat, bias: 6, times: 1}
