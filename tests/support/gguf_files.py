"""Writes GGUF files for the tests and benchmarks. Converted models are cached outside the repository."""

import json
from pathlib import Path

import gguf
import numpy as np
import platformdirs
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

CACHE = platformdirs.user_cache_path("logit-playground-tests")
NORMAL, CONTROL = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL


def smollm_gguf(name="HuggingFaceTB/SmolLM2-135M-Instruct"):
    """A Q8_0 conversion of a SmolLM2 model."""
    path = CACHE / f"{name.split('/')[1]}-Q8_0.gguf"
    if path.exists():
        return path
    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(name, file)).read_text(encoding="utf-8"))
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    CACHE.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".partial")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(draft, "llama")
    describe_llama(
        writer,
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        inner=config["intermediate_size"],
        heads=tuple(heads.values()),
        context=config["max_position_embeddings"],
    )
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([CONTROL if token in special else NORMAL for token in range(len(ids))])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in load_file(hf_hub_download(name, "model.safetensors")).items():
        values = tensor.float().numpy()
        if count := heads.get(key.split(".")[-2]):  # transformers rotates a head's halves; llama.cpp, neighbours
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)
    draft.replace(path)
    return path


def random_gguf(path, architecture="llama", *, size=400, padding=0, context=1024, causal=True, suppressed=()):
    """A tiny model with random weights and a SentencePiece vocabulary, which ends a text with id 2 or the last id
    before the padding. It is a `llama`, a `gemma2` with a sliding window or a recurrent `mamba`.
    """
    width, inner = 32, 64
    writer = gguf.GGUFWriter(path, architecture)
    if architecture != "mamba":
        describe_llama(writer, layers=1, width=width, inner=inner, heads=(2, 2), context=context)
        block = dict.fromkeys(["attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"], (width, width))
        block |= {"ffn_gate.weight": (inner, width), "ffn_up.weight": (inner, width), "ffn_down.weight": (width, inner)}
        block["ffn_norm.weight"] = (width,)
        if architecture == "gemma2":
            writer.add_sliding_window(4)
            block |= dict.fromkeys(["post_attention_norm.weight", "post_ffw_norm.weight"], (width,))
    else:
        describe_llama(writer, layers=1, width=width, inner=0, heads=(0, 0), context=context)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(inner)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        block = {
            "ssm_in.weight": (2 * inner, width),
            "ssm_conv1d.weight": (inner, 4),
            "ssm_conv1d.bias": (inner,),
            "ssm_x.weight": (4 + 2 * 16, inner),
            "ssm_dt.weight": (inner, 4),
            "ssm_dt.bias": (inner,),
            "ssm_a": (inner, 16),
            "ssm_d": (inner,),
            "ssm_out.weight": (width, inner),
        }
    letters = list("▁abcdefghijklmnopqrstuvwxyz.")
    pieces = [*letters, "▁t", "he", "▁the", "▁c", "at", "▁cat", "▁a"]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    kinds = [gguf.TokenType.UNKNOWN, CONTROL, CONTROL, *[gguf.TokenType.BYTE] * 256]
    tokens += [*(f"▁w{number}" for number in range(size - padding - len(tokens) - 1)), "<|im_end|>"]
    kinds += [NORMAL] * (len(tokens) - len(kinds) - 1) + [CONTROL] + [gguf.TokenType.UNUSED] * padding
    writer.add_causal_attention(causal)
    if suppressed:
        writer.add_array("tokenizer.ggml.suppress_tokens", list(suppressed))
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"[PAD{number}]" for number in range(padding)])
    writer.add_token_types(kinds)
    writer.add_token_scores([-float(token) for token in range(size)])
    writer.add_chat_template("{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}[bot]")

    shapes = {"token_embd.weight": (size, width), "output_norm.weight": (width,), "blk.0.attn_norm.weight": (width,)}
    random = np.random.default_rng(0)
    for name, shape in (shapes | {f"blk.0.{name}": shape for name, shape in block.items()}).items():
        values = np.ones(shape) if "norm" in name else random.normal(0, 0.3, shape)
        writer.add_tensor(name, (-np.abs(values) if name.endswith("ssm_a") else values).astype(np.float32))
    finish(writer)
    return path


def describe_llama(writer, *, layers, width, inner, heads, context):
    writer.add_block_count(layers)
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads[0])
    writer.add_head_count_kv(heads[1])
    writer.add_layer_norm_rms_eps(1e-5)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    print(smollm_gguf())
