"""Where a transformers model goes, and in which number format. GPUs are pretended here, and nothing runs on one."""

import json
import shutil
import weakref
from types import SimpleNamespace

import pytest
import torch
import transformers.modeling_utils
from safetensors.torch import load_file, save_file

from backends import LoadOptions, Plan, PlaygroundError, Query, load_model
from backends.transformers import devices
from backends.transformers.devices import choose_device, choose_dtype, input_device, placement, spill_warnings
from playground import generate
from tests.backends.test_contract import check

GIB = 1 << 30
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver."


@pytest.fixture
def machine(monkeypatch):
    """`cuda` has each GPU's free bytes. `fault` is what using one raises."""
    ones = torch.ones

    def pretend(cuda=(), mps=False, bfloat16=False, fault=None):
        def allocate(*shape, device=None, **settings):
            if str(device).startswith("cuda") and fault:
                raise RuntimeError(fault)
            return ones(*shape, device=None if str(device).startswith("cuda") else device, **settings)

        monkeypatch.setattr(torch, "ones", allocate)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cuda))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (cuda[gpu], 80 * GIB))
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: bfloat16)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: bfloat16)
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bfloat16})

    return pretend


@pytest.fixture
def planned(monkeypatch):
    """Has transformers plan where each layer goes, and then keeps them all on the CPU. Gives the last plan."""
    plans, plan = [], transformers.modeling_utils._get_device_map

    def on_the_cpu(*arguments):
        plans.append(plan(*arguments))
        return {"": "cpu"}

    monkeypatch.setattr(transformers.modeling_utils, "_get_device_map", on_the_cpu)
    return lambda: SimpleNamespace(hf_device_map=plans[-1])


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [([GIB], True, "cuda"), ([], True, "mps"), ([], False, "cpu")])
def test_the_fastest_device_is_chosen(machine, cuda, mps, chosen):
    machine(cuda, mps)
    assert choose_device(None) == (torch.device(chosen), [])
    assert choose_device("cpu") == (torch.device("cpu"), [])


@pytest.mark.parametrize("asked", ["cuda:2", "mps"])
def test_a_device_that_is_not_there_is_never_swapped_for_another(machine, asked):
    machine(cuda=[GIB, GIB])
    assert choose_device("cuda:1") == (torch.device("cuda:1"), [])
    with pytest.raises(PlaygroundError, match=f"no GPU called {asked}"):
        choose_device(asked)


@pytest.mark.parametrize("fault", [OLD_DRIVER, "CUDA error: no kernel image is available for execution on the device"])
def test_a_gpu_that_torch_cannot_use_gives_the_cpu_and_a_note_unless_it_was_asked_for(machine, tiny, fault):
    path = tiny("llama")
    machine(cuda=[8 * GIB, 8 * GIB], fault=fault)
    result = generate(load_model(path), max_tokens=1)
    (note,) = result.warnings
    assert result.environment["device"] == "cpu"
    assert fault[:40] in note and "runs on the CPU" in note
    with pytest.raises(PlaygroundError, match=r"^device: torch cannot use the GPU.*driver"):
        load_model(path, device="cuda")


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
@pytest.mark.parametrize("native", [False, True])
def test_half_precision_needs_weights_published_in_it(machine, device, native):
    machine(bfloat16=native)
    half = "float32" if device == "cpu" else "float16"
    chosen = [choose_dtype(torch.device(device), stored) for stored in (torch.bfloat16, torch.float16, torch.float32)]
    assert chosen == ["bfloat16" if native else half, half, "float32"]


@pytest.mark.parametrize("kind", ["qwen3_5", "gpt_oss"])
def test_a_gpu_gets_the_published_precision_wherever_that_is_stated(machine, planned, tiny, tmp_path, kind):
    """Qwen3.5 states it under text_config. Only gpt-oss's weights tell theirs."""
    folder = shutil.copytree(tiny(kind), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    del config["dtype"]
    if kind == "qwen3_5":
        config["text_config"]["dtype"] = "bfloat16"
    else:
        weights = load_file(folder / "model.safetensors")
        halved = {key: each.bfloat16() if each.ndim > 1 else each for key, each in weights.items()}
        save_file(halved, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))

    def loaded(**options):
        model = load_model(folder, **options)
        return model.environment["dtype"], [warning.partition(":")[0] for warning in model.warnings if "16" in warning]

    machine(cuda=[8 * GIB], bfloat16=True)
    assert loaded() == ("bfloat16", [])
    assert loaded(device="cpu") == ("float32", [])
    machine(cuda=[8 * GIB], bfloat16=False)
    assert loaded() == ("float16", ["dtype"])


@pytest.mark.parametrize(
    ("free", "options", "expected"),
    [
        ([8 * GIB], {}, ["cuda:0"]),
        ([GIB + 150_000], {}, ["cpu", "cuda:0"]),
        ([GIB // 2], {}, ["cpu"]),
        ([GIB + 200_000, GIB + 200_000], {}, ["cuda:0", "cuda:1"]),
        ([8 * GIB, GIB + 150_000], {"device": "cuda:1"}, ["cpu", "cuda:1"]),
    ],
)
def test_layers_that_do_not_fit_on_the_gpus_go_to_the_cpu_with_a_warning(
    machine, planned, tiny, free, options, expected
):
    path = tiny("llama", num_hidden_layers=4)  # 235 kB
    machine(cuda=free)
    load_model(path, dtype="float32", **options)
    assert devices.places(planned()) == expected
    assert str(input_device(planned())) == next((place for place in expected if place != "cpu"), "cpu")
    warnings = spill_warnings(planned(), torch.device("cuda"))
    assert ["kept in the CPU's memory" in warning for warning in warnings] == [True] * ("cpu" in expected)


def test_apple_s_gpu_shares_the_cpu_s_memory_so_that_is_no_place_to_spill(monkeypatch):
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 12 * GIB)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: 4 * GIB)
    assert placement(torch.device("mps"), LoadOptions())["max_memory"] == {"mps": 7 * GIB}


@pytest.mark.parametrize("kind", ["llama", "mistral", "gpt_oss", "phimoe", "qwen3_5"])
def test_a_model_whose_first_layer_is_on_disk_gives_the_same_logits_and_says_so(subjects, monkeypatch, kind):
    subject = subjects(kind)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    model = load_model(subject.name, device="cpu", device_map="auto")
    assert model.environment["device"] == "disk"
    assert "kept on disk" in model.warnings[0]
    model.begin(Plan(((5, 6, 7),)))
    check(SimpleNamespace(**vars(subject) | {"model": model}), [Query((5, 6, 7, 8)), Query((5, 6, 9, 10), rows=2)])


@pytest.mark.parametrize(("kind", "gpu"), [("mamba2", "mps"), ("phi3", "cuda")])
def test_closing_a_model_frees_its_weights_and_then_empties_torch_s_cache(tiny, monkeypatch, kind, gpu):
    model, models, alive = load_model(tiny(kind), device="cpu"), [], []

    def tie(module, arguments):
        if list(module.parameters()):
            module.itself = [module]  # as accelerate's hooks do
            models.append(weakref.ref(module))

    with torch.nn.modules.module.register_module_forward_pre_hook(tie):
        generate(model, max_tokens=2)
    release = devices.release_memory
    for cache in ("packed_cache", "separate_cache"):
        monkeypatch.setattr(f"backends.transformers.{cache}.release_memory", lambda _: release(torch.device(gpu)))
    monkeypatch.setattr(getattr(torch, gpu), "empty_cache", lambda: alive.append(any(each() for each in models)))
    model.close()
    assert models and alive[-1] is False
