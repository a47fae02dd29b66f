"""/v1: OpenAI's API, with each preset offered as a model."""
