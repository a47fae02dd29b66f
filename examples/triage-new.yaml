prompt_format: chat
prompt: |-
  Sort this support ticket, and reply with JSON. The category is "billing" for charges and invoices, "shipping" for parcels,
  and "account" for passwords and profiles. The order_id is null if the ticket has no order number.

  Ticket: {{ticket}}
max_tokens: 40
sampling: {temperature: 0}
json_schema:
  type: object
  properties:
    category: {enum: [billing, shipping, account]}
    order_id: {type: [integer, "null"], maximum: 999999}
  required: [category, order_id]
  additionalProperties: false
