"""The logits processor inside mlx-lm, which is no requirement of ours.

Set MLX_PYTHON to a Python that has mlx-lm and this project's other requirements. It needs no torch.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

import playground
from tests.conftest import SMOL
from tests.real_models.test_hosts import LONG_WORD, PROMPTS, RULES, preset_of

PROGRAM = """
import json, sys
import mlx.core, mlx_lm, playground

model, tokenizer = mlx_lm.load(sys.argv[1])
model.set_dtype(mlx.core.float32)
texts = []
for keys in json.loads(sys.argv[2]):
    preset = playground.Preset(**keys)
    processors = [playground.logits_processor(preset, tokenizer, model=model)]
    texts.append(
        mlx_lm.generate(model, tokenizer, preset.prompt, max_tokens=preset.max_tokens, logits_processors=processors)
    )
print(json.dumps(texts))
"""


@pytest.mark.opt_in("MLX_PYTHON")
def test_mlx_lm_writes_our_greedy_texts(smol):
    presets = [preset_of(keys).replace(prompt=PROMPTS[keys is RULES["dry"]]) for keys in (*RULES.values(), LONG_WORD)]
    command = [os.environ["MLX_PYTHON"], "-c", PROGRAM, SMOL, json.dumps([preset.to_dict() for preset in presets])]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    ours = [playground.generate(smol, preset).text.removeprefix(" ") for preset in presets]  # as its detokenizer does
    assert json.loads(printed.splitlines()[-1]) == ours
