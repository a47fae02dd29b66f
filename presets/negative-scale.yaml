version: 1
name: A negative scale
description: At scale -2 the same prompt pulls towards hating red, and the chart shows red's chance all but vanish.
prompt: My favourite colour is
seed: 1
max_tokens: 8
watch: [red]
sampling: {temperature: 0}
negative_prompts:
  - {text: I hate the colour red., scale: -2}
