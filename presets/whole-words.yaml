version: 1
name: Words, not tokens
description: Banning "red" leaves "reductively" alone, though both begin with the same token.
prompt: |-
  Original: Put reductively, a rose is red.
  Exact copy: Put
seed: 1
max_tokens: 10
sampling: {temperature: 0}
bans: [red]
