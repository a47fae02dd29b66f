version: 1
name: "Three ways to ban: rewind"
description: A rewind goes back to where "Eiffel" began, so the lead-up stays and no half word is left.
prompt: The most famous landmark in Paris
seed: 1
max_tokens: 10
sampling: {temperature: 0}
bans: [Eiffel]
ban_strategy: rewind
