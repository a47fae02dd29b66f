version: 1
name: A JSON Schema
description: The model would answer in a sentence, and the schema leaves it only tokens that make the right JSON.
prompt_format: chat
prompt: What is the capital of France?
seed: 1
max_tokens: 24
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    country: {type: string}
    capital: {type: string}
  required: [country, capital]
  additionalProperties: false
