version: 1
name: "Three ways to ban: lookahead"
description: Lookahead also rewrites the words before "Eiffel", so the sentence need not head for it at all.
prompt: The most famous landmark in Paris
seed: 1
max_tokens: 10
sampling: {temperature: 0}
bans: [Eiffel]
ban_strategy: lookahead
lookahead: {branches: 4, tokens: 4}
