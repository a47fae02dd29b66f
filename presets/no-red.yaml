version: 1
name: No red
description: Each time the model writes "red", the ban takes the word back and another is drawn in its place.
prompt: The three colours of a traffic light are
seed: 1
max_tokens: 12
sampling: {temperature: 0}
bans: [red]
