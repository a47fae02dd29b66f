version: 1
name: A tool call
description: The reply must call one of two functions, so the model only picks get_weather and fills in the city.
prompt_format: chat
prompt: What is the weather in Oslo?
seed: 1
max_tokens: 24
sampling: {temperature: 0}
tools:
  format: auto
  functions:
    - name: get_weather
      parameters:
        type: object
        properties: {city: {type: string}}
        required: [city]
    - name: set_timer
      parameters:
        type: object
        properties: {minutes: {type: integer}}
        required: [minutes]
