version: 1
name: Select
description: Scoring each option as a whole picks Washington, though the model would begin with "George".
prompt: The first president of the United States was
seed: 1
max_tokens: 8
sampling: {temperature: 0}
select:
  options: [Washington, George Clooney]
