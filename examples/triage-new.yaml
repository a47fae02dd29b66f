prompt_format: chat
prompt: "Sort this support ticket, and reply with JSON.\n\nTicket: {{ticket}}\n\nIf it has no order number, order_id is null."
max_tokens: 40
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    category: {enum: [billing, shipping, account]}
    order_id: {type: [integer, "null"], maximum: 999999}
  required: [category, order_id]
  additionalProperties: false
