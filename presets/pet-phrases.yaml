version: 1
name: Pet phrases
description: SmolLM2 overuses these, and swaps one cliché for another. To list your own model's, click "Find this model's pet phrases" under Bans.
prompt: The little village lies in a valley, and is
seed: 1
max_tokens: 12
sampling: {temperature: 0}
bans:
  - surrounded by
  - once upon a time
  - scent of
  - nestled in
  - {text: vibrant, penalty: 3}
  - {text: filled with, penalty: 3}
