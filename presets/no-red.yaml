version: 1
name: No red
description: The model starts to write "red", the ban takes the word back, and another is drawn in its place.
prompt: Roses are
seed: 1
max_tokens: 16
sampling: {temperature: 0}
bans: [red]
