"""A model as plain transformers runs it, with no cache and none of this project's code."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Reference:
    def __init__(self, name):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)

    def encode(self, text):
        return self.tokenizer(text)["input_ids"]

    def logprobs(self, ids):
        """[ids, vocabulary]: what follows each token."""
        return self.model(torch.tensor([ids]), use_cache=False).logits[0].double().log_softmax(-1).numpy()

    def token_logprobs(self, before, ids):
        rows = self.logprobs([*before, *ids])[len(before) - 1 :]
        return [rows[place, token] for place, token in enumerate(ids)]

    def generate(self, ids, count, **settings):
        """The greedy tokens, and the log-probabilities that each was taken from."""
        output = self.model.generate(
            torch.tensor([ids]),
            attention_mask=torch.ones(1, len(ids), dtype=torch.long),
            max_new_tokens=count,
            do_sample=False,
            output_scores=True,
            return_dict_in_generate=True,
            **settings,
        )
        return output.sequences[0, len(ids) :].tolist(), torch.cat(output.scores).double().log_softmax(-1).numpy()
