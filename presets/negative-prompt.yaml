version: 1
name: A negative prompt
description: Steering away from "I hate the colour red." at scale 2 takes the hatred away, so red becomes the favourite.
prompt: My favourite colour is
seed: 1
max_tokens: 8
watch: [red]
sampling: {temperature: 0}
negative_prompts:
  - {text: I hate the colour red., scale: 2}
