version: 1
name: Why not this phrase
description: >-
  Open "Why not…?" under the text, and try "Paris", "a beautiful city" and "Rome". One is banned, one loses the draw, and
  one is cut by min-p.
prompt: The capital of France is
seed: 1
max_tokens: 12
sampling: {temperature: 1, min_p: 0.05}
bans: [Paris]
