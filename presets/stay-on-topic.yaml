version: 1
name: Guidance with no negative text
description: >-
  last_token guidance boosts whatever the prompt made likelier, so the astronaut soon finds a spacecraft.
prompt: The astronaut sat down and
seed: 1
max_tokens: 8
sampling: {temperature: 0}
negative_prompts:
  - {mode: last_token, scale: 2}
