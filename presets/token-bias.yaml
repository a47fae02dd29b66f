version: 1
name: A token bias
description: Adding 5 to the logit of "cat" makes it about 150 times likelier, which is enough to beat "dog".
prompt: The animal known as man's best friend is the
seed: 1
max_tokens: 8
watch: [dog]
sampling: {temperature: 0}
biases:
  - {text: cat, bias: 5, times: 1}
