version: 1
name: A ramp against a phrase
description: >-
  A negative bias grows as a phrase goes on: "The" is free, "quick" costs 6 and "brown" 12, which turns the model aside.
prompt: |-
  Copy: The quick brown fox jumps over the lazy dog.
  Copy: The quick brown fox jumps over the lazy dog.
  Copy:
seed: 1
max_tokens: 6
sampling: {temperature: 0}
biases:
  - {text: The quick brown fox, bias: -18, shape: ramp}
