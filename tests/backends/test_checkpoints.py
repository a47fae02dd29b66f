"""LoRA adapters and quantised checkpoints: they load, or the message names what to install."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx2
import huggingface_hub
import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from backends import Plan, PlaygroundError, Query, load_model
from tests.backends.test_contract import check
from tests.backends.test_loading import edit
from tests.support.random_models import published_class


@pytest.fixture
def adapter(tiny, tmp_path):
    """Saves a random adapter as peft does. Gives its folder, and peft's own forward pass."""

    def save(kind="llama"):
        base = published_class(AutoConfig.from_pretrained(tiny(kind))).from_pretrained(tiny(kind))
        torch.manual_seed(1)
        adapted = get_peft_model(base, LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False))
        adapted.requires_grad_(False).save_pretrained(tmp_path / "adapter")
        return tmp_path / "adapter", lambda tokens: adapted(torch.tensor([tokens]), use_cache=False).logits[0].numpy()

    return save


@pytest.mark.parametrize(
    ("kind", "beside"),
    [("llama", ""), ("llama", "*.json"), ("llama", "*"), ("gemma3", ""), ("qwen3_vl", ""), ("qwen3_5", "")],
)
def test_an_adapter_gives_the_logits_that_peft_gives(adapter, subjects, kind, beside):
    (folder, forward), base = adapter(kind), subjects(kind)
    for path in Path(base.name).glob(beside) if beside else ():
        shutil.copy(path, folder)
    assert np.abs(forward((5, 6, 7)) - base.forward((5, 6, 7))).max() > 0.1

    model = load_model(folder, device="cpu")
    model.begin(Plan(((5, 6, 7),)))
    check(SimpleNamespace(model=model, forward=forward, tolerance=1e-3), [Query((5, 6, 7, 8)), Query((5, 6, 9), 2)])
    assert model.environment["base_model"] == (str(folder) if beside == "*" else base.name)


def test_a_downloaded_adapter_and_its_model_load_without_a_network_and_without_retrying(adapter, tiny, hub):
    folder, forward = adapter()
    edit(folder / "adapter_config.json", base_model_name_or_path="owner/base")
    for name, files, revision in (("base", tiny("llama"), "a" * 40), ("tuned", folder, "b" * 40)):
        cached = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--owner--{name}")
        shutil.copytree(files, cached / "snapshots" / revision)
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text(revision)
    asked = []

    def answer(request):
        asked.append(request.url.path)
        raise httpx2.ConnectError("no route")

    hub(answer)
    model = load_model("owner/tuned", device="cpu")
    check(SimpleNamespace(model=model, forward=forward, tolerance=1e-3), [Query((5, 6, 7))])
    assert [model.environment[key] for key in ("revision", "base_revision")] == ["b" * 40, "a" * 40]
    assert len([path for path in asked if "/owner/" in path]) == 2


@pytest.mark.parametrize("with_weights", [False, True])
def test_without_peft_an_adapter_is_never_passed_over(adapter, tiny, monkeypatch, with_weights):
    folder, _ = adapter()
    if with_weights:
        shutil.copytree(tiny("llama"), folder, dirs_exist_ok=True)
    monkeypatch.setattr("backends.transformers.checkpoint.is_peft_available", lambda: False)
    with pytest.raises(PlaygroundError, match=r"LoRA adapter.*`pip install peft`"):
        load_model(folder)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base_model_name_or_path": "/no/such/folder"}, "/no/such/folder.*Set base_model_name_or_path"),
        ({"base_model_name_or_path": None}, "Set base_model_name_or_path"),
        ({"peft_type": "PREFIX_TUNING"}, "not a plain LoRA"),
        ({"megatron_config": {"a": 1}, "megatron_core": "own"}, "not a plain LoRA"),
        ({"target_modules": ["q_proj", "k_proj"]}, "no weights for .*k_proj.lora_A"),
        ({"target_modules": ["q_proj"]}, "v_proj.lora_A.*no place"),
    ],
)
def test_an_adapter_that_cannot_be_applied_whole_is_refused(adapter, keys, message):
    folder, _ = adapter()
    edit(folder / "adapter_config.json", **keys)
    with pytest.raises(PlaygroundError, match=message):
        load_model(folder, device="cpu")


@pytest.mark.parametrize(
    ("settings", "installed", "message"),
    [
        ({"quant_method": "gptq", "bits": 4}, [], "`pip install gptqmodel optimum`"),
        ({"quant_method": "gptq", "bits": 4}, ["optimum"], "`pip install gptqmodel`"),
        ({"quant_method": "awq"}, [], "`pip install gptqmodel`"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, [], "`pip install bitsandbytes`"),
        ({"load_in_8bit": True}, [], "`pip install bitsandbytes`"),
        ({"quant_method": "compressed-tensors"}, [], "`pip install compressed-tensors`"),
        ({"quant_method": "aqlm"}, [], "quantised with aqlm.*`pip install aqlm"),
        ({"quant_method": "exl2"}, [], r"another runtime \(exl2\).*GGUF"),
        ({"bits": 4, "group_size": 64}, [], "another runtime.*MLX"),
    ],
)
def test_a_quantised_checkpoint_names_what_it_needs(tiny, tmp_path, monkeypatch, settings, installed, message):
    monkeypatch.setattr("backends.transformers.quantisation.find_spec", installed.__contains__)
    folder = shutil.copytree(tiny("llama"), tmp_path / "model")
    edit(folder / "config.json", quantization_config=settings)
    with pytest.raises(PlaygroundError, match=message):
        load_model(folder, device="cpu")


def test_gpt_oss_loads_as_published_with_its_experts_in_mxfp4(tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt_oss"), tmp_path / "packed")
    plain = shutil.copytree(folder, tmp_path / "plain")
    weights = {key: each.bfloat16() for key, each in load_file(folder / "model.safetensors").items()}
    packed, values = dict(weights), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
    for key in [key for key in weights if key.endswith("_proj")]:  # [experts, inputs, outputs]
        codes = torch.randint(16, packed.pop(key).mT.shape, generator=torch.Generator().manual_seed(0))
        blocks = (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8).unflatten(-1, (-1, 16))
        packed |= {f"{key}_blocks": blocks, f"{key}_scales": torch.full(blocks.shape[:-1], 124, dtype=torch.uint8)}
        weights[key] = (values[codes] / 8).mT.contiguous().bfloat16()
    save_file(packed, folder / "model.safetensors")
    save_file(weights, plain / "model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "mxfp4"}}
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if key != "dtype"}))

    model = load_model(folder, device="cpu")
    reference = published_class(AutoConfig.from_pretrained(plain)).from_pretrained(
        plain, dtype=model.environment["dtype"]
    )
    (reply,) = model.logits([Query((5, 6, 7, 8), rows=4)])
    expected = reference.requires_grad_(False)(torch.tensor([[5, 6, 7, 8]])).logits[0].float()
    np.testing.assert_allclose(reply.logits, expected, atol=0.05)
    assert model.environment["quantization"] == "mxfp4"
