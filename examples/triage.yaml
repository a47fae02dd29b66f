prompt_format: chat
prompt: "Sort this support ticket, and reply with JSON.\n\nTicket: {{ticket}}"
max_tokens: 40
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    category: {enum: [billing, shipping, account]}
    order_id: {type: integer, maximum: 999999}
  required: [category, order_id]
  additionalProperties: false
