"""No kernel is fetched from Hugging Face unless the user has asked. The GPU is pretended, and so is the download."""

import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM
from transformers.integrations import hub_kernels
from transformers.quantizers import AutoQuantizationConfig, quantizer_mxfp4

from backends import PlaygroundError, load_model
from backends.transformers.checkpoint import Checkpoint
from backends.transformers.quantisation import unpacking_warnings
from playground import generate
from tests.backends.test_loading import edit


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def fetch(*arguments, **named):
        raise OSError("a kernel was wanted")

    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(hub_kernels, "_kernels_kernelize", fetch)  # which, on a GPU, downloads them for most layers
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetch)


def changed(source, tmp_path, **settings):
    folder = shutil.copytree(source, tmp_path / "model")
    edit(folder / "config.json", **settings)
    return folder


def test_layers_are_replaced_by_kernels_only_on_request(tiny, monkeypatch):
    with pytest.raises(OSError, match="a kernel was wanted"):
        AutoModelForCausalLM.from_pretrained(tiny("llama"))
    assert generate(load_model(tiny("llama"), device="cpu"), max_tokens=1).steps
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    with pytest.raises(PlaygroundError, match="a kernel was wanted"):
        load_model(tiny("llama"), device="cpu")


def test_mxfp4_is_unpacked_though_triton_is_there_unless_kernels_are_asked_for(tiny, tmp_path, monkeypatch):
    folder = changed(tiny("gpt_oss"), tmp_path, quantization_config={"quant_method": "mxfp4"})
    monkeypatch.setattr(quantizer_mxfp4, "is_triton_available", lambda version: True)
    assert generate(load_model(folder, device="cpu"), max_tokens=1).steps
    assert "USE_HUB_KERNELS=1" in unpacking_warnings("mxfp4", torch.device("cuda"))[0]
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    assert not unpacking_warnings("mxfp4", torch.device("cuda"))
    with pytest.raises(PlaygroundError, match="a kernel was wanted"):
        load_model(folder, device="cpu")


@pytest.mark.parametrize("method", ["fp8", "mxfp8", "metal"])
def test_other_weights_that_need_a_kernel_are_unpacked(tiny, tmp_path, method):
    config = Checkpoint(str(changed(tiny("llama"), tmp_path, quantization_config={"quant_method": method}))).config
    assert AutoQuantizationConfig.from_dict(config.quantization_config).dequantize


@pytest.mark.parametrize("method", ["nvfp4", "eetq"])
def test_weights_that_cannot_be_unpacked_are_refused_with_the_switch_s_name(tiny, tmp_path, method):
    with pytest.raises(PlaygroundError, match=f"{method}.*USE_HUB_KERNELS=1"):
        load_model(changed(tiny("llama"), tmp_path, quantization_config={"quant_method": method}))


def test_a_config_cannot_name_a_kernel_for_its_experts(tiny, tmp_path):
    folder = changed(tiny("mistral4"), tmp_path, experts_implementation="sonicmoe")
    assert generate(load_model(folder, device="cpu"), max_tokens=1).steps


def test_rwkv_is_refused_before_it_is_built_and_fetches_its_kernel(tiny, tmp_path):
    with pytest.raises(PlaygroundError, match=r"RWKV.*GGUF"):
        Checkpoint(str(changed(tiny("llama"), tmp_path, model_type="rwkv")))
