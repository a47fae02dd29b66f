version: 1
name: A field that the schema forced
description: The ticket has no order number, but the schema demands one. The JSON is valid, and the field report shows that the value is made up.
prompt_format: chat
prompt: |-
  Extract the details of this support ticket as JSON.

  Hello, this is Dana. My kettle arrived with a cracked lid. I cannot find my order number, sorry. Could you send a new one?
schema_in_prompt: true
seed: 1
max_tokens: 60
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    customer: {type: string}
    order_id: {type: integer}
    request: {enum: [refund, replacement, information]}
    urgent: {type: boolean}
  required: [customer, order_id, request, urgent]
  additionalProperties: false
