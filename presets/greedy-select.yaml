version: 1
name: Greedy select goes wrong
description: Taking the best token at each step commits to "George", and then only Clooney is left.
prompt: The first president of the United States was
seed: 1
max_tokens: 8
sampling: {temperature: 0}
select:
  options: [Washington, George Clooney]
  method: greedy
