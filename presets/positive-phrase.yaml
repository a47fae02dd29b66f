version: 1
name: A phrase, once
description: A positive bias leads the model through "under the bridge" token by token, and stops once it is written.
prompt: We decided to have our picnic
seed: 1
max_tokens: 10
sampling: {temperature: 0}
biases:
  - {text: under the bridge, bias: 6, times: 1}
