version: 1
name: Whole words
description: Banning "red" takes the colour back and leaves "reductively" alone, because a ban matches whole words.
prompt: |-
  Original: Put reductively, a rose is red.
  Exact copy: Put
seed: 1
max_tokens: 10
sampling: {temperature: 0}
bans: [red]
