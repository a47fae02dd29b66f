"""Logit Playground as a Hugging Face Space. The secret PLAYGROUND_AUTH, as USER:PASSWORD, gives it a password."""

import os

import playground

playground.launch("HuggingFaceTB/SmolLM2-135M-Instruct", auth=os.environ.get("PLAYGROUND_AUTH"))
