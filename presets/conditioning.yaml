version: 1
name: A ban without the dead end
description: With Everest banned, a rewind keeps "Mount" and must then name some other mountain. Exact conditioning throws that whole attempt away. Set Conditioning to local to see the difference.
prompt: The tallest mountain on Earth is
seed: 3
max_tokens: 10
sampling: {temperature: 0.8}
bans: [Everest]
conditioning: exact
