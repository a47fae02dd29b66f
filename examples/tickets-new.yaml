prompt_format: chat
prompt: "Extract the details of this support ticket as JSON.\n\n{{ticket}}"
schema_in_prompt: true
max_tokens: 48
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    customer: {type: string}
    order_id: {type: [integer, "null"]}
    city: {type: string}
  required: [customer, order_id, city]
  additionalProperties: false
