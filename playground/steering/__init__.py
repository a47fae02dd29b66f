"""The rules: each a named stage, and a function of the tokens so far and the logits."""
