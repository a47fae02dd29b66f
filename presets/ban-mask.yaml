version: 1
name: "Three ways to ban: mask"
description: A mask forbids only the last token of "Eiffel", so the model is left in half a word and misspells it.
prompt: The most famous landmark in Paris
seed: 1
max_tokens: 10
sampling: {temperature: 0}
bans: [Eiffel]
ban_strategy: mask
