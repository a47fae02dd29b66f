version: 1
name: Select
description: The output is the option that the model finds most likely.
prompt: The capital of Australia is
seed: 1
select:
  options: [Sydney, Canberra, Melbourne]
