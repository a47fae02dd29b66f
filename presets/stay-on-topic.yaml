version: 1
name: Guidance with no negative text
description: >-
  last_token guidance boosts whatever the prompt made likelier, so a story that could be anywhere turns to France.
prompt: Today in France, citizens were
seed: 1
max_tokens: 12
sampling: {temperature: 0}
negative_prompts:
  - {mode: last_token, scale: 2}
