"""transformers' generation_config.json. It holds no prompt: the caller passes that, with any prefill, to `generate`."""

from __future__ import annotations

import math
from typing import Any

from playground.preset.exporters import tokens
from playground.preset.exporters.sheet import Sheet, json_text, same_names


def write(sheet: Sheet) -> str:
    preset = sheet.preset
    ends = list(sheet.speller.vocabulary.end_ids) if sheet.speller else []
    drawing = () if sheet.greedy else ("temperature", "top_k", "top_p", "min_p", "typical_p")
    data: dict[str, Any] = {"do_sample": not sheet.greedy} | sheet.sampling(same_names(*drawing, "repetition_penalty"))
    sheet.exact("sampling.temperature")
    if preset.max_tokens:  # transformers refuses 0
        sheet.exact("max_tokens")
        data["max_new_tokens"] = preset.max_tokens
    sheet.approximate("stop", "transformers keeps the stop string in the text, and needs tokenizer= to find it.")
    sheet.left_out("seed", "The file holds no seed. Call transformers.set_seed.")
    sheet.left_out("prefill", "The file holds no prompt. Add the prefill to the text that you pass.")
    sheet.exact("ignore_eos")

    amounts = tokens.biased_sequences(sheet, phrases=True)
    amounts |= dict.fromkeys(tokens.banned_sequences(sheet, phrases=True), -math.inf)
    if preset.ignore_eos:
        amounts |= {(token,): -math.inf for token in ends}
    forbidden = [sequence for sequence, amount in amounts.items() if amount == -math.inf]
    data |= {
        "eos_token_id": ends,
        "min_new_tokens": preset.max_tokens if preset.ignore_eos and not ends else None,
        "stop_strings": preset.stop,
        "guidance_scale": _guidance(sheet),
        "sequence_bias": [[sequence, amount] for sequence, amount in amounts.items() if amount != -math.inf],
        # bad_words_ids would skip a lone end token.
        "suppress_tokens": [sequence[0] for sequence in forbidden if len(sequence) == 1],
        "bad_words_ids": [sequence for sequence in forbidden if len(sequence) > 1],
    }
    return json_text(data)


def _guidance(sheet: Sheet) -> float | None:
    scale = None
    for name, rule in sheet.preset.named("negative_prompts"):
        if rule.mode != "last_token":
            sheet.left_out(name, "The file holds no text. Pass negative_prompt_ids and guidance_scale to generate.")
        elif scale is not None:
            sheet.left_out(name, "transformers takes one negative prompt.")
        elif rule.scale != 1:
            scale = rule.scale
            sheet.exact(name)
            sheet.qualify(
                "sampling.repetition_penalty", "After guidance, transformers applies it to log-probabilities."
            )
    return scale
