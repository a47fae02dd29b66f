"""Writes GGUF files for the tests and benchmarks. Converted models are cached outside the repository."""

import json
import math
import os
from pathlib import Path

import gguf
import numpy as np
import platformdirs
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

CACHE = platformdirs.user_cache_path("logit-playground-tests")
NORMAL, CONTROL = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
ORIGINAL_CONTEXT = 512  # of the LongRoPE model

_WIDTH, _INNER = 32, 64
_ATTENTION = dict.fromkeys(["attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"], (_WIDTH, _WIDTH))
_FEED_FORWARD = {
    "ffn_gate.weight": (_INNER, _WIDTH),
    "ffn_up.weight": (_INNER, _WIDTH),
    "ffn_down.weight": (_WIDTH, _INNER),
    "ffn_norm.weight": (_WIDTH,),
}
_LLAMA = _ATTENTION | _FEED_FORWARD
_CONVOLUTION = _FEED_FORWARD | {
    "shortconv.conv.weight": (_WIDTH, 3),
    "shortconv.in_proj.weight": (3 * _WIDTH, _WIDTH),
    "shortconv.out_proj.weight": (_WIDTH, _WIDTH),
}
_BLOCKS = {
    "llama": _LLAMA,
    "gemma2": _LLAMA | dict.fromkeys(["post_attention_norm.weight", "post_ffw_norm.weight"], (_WIDTH,)),
    "lfm2": _LLAMA | dict.fromkeys(["attn_q_norm.weight", "attn_k_norm.weight"], (_WIDTH // 2,)),
    "phi3": _ATTENTION
    | {"ffn_up.weight": (2 * _INNER, _WIDTH), "ffn_down.weight": (_WIDTH, _INNER), "ffn_norm.weight": (_WIDTH,)},
    "mamba": {
        "ssm_in.weight": (2 * _INNER, _WIDTH),
        "ssm_conv1d.weight": (_INNER, 4),
        "ssm_conv1d.bias": (_INNER,),
        "ssm_x.weight": (4 + 2 * 16, _INNER),
        "ssm_dt.weight": (_INNER, 4),
        "ssm_dt.bias": (_INNER,),
        "ssm_a": (_INNER, 16),
        "ssm_d": (_INNER,),
        "ssm_out.weight": (_WIDTH, _INNER),
    },
}


def smollm_gguf(name="HuggingFaceTB/SmolLM2-135M-Instruct", *, quantised=True):
    """A conversion of a SmolLM2 model, in Q8_0 or in float32."""
    matrices = gguf.GGMLQuantizationType.Q8_0 if quantised else gguf.GGMLQuantizationType.F32
    path = CACHE / f"{name.split('/')[1]}-{matrices.name}.gguf"
    if path.exists():
        return path
    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(name, file)).read_text(encoding="utf-8"))
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    CACHE.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.partial")  # another worker may be writing it too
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
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0 if quantised else gguf.LlamaFileType.ALL_F32)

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
        kind = matrices if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)
    draft.replace(path)
    return path


def random_gguf(
    path, architecture="llama", *, size=400, padding=0, context=1024, causal=True, suppressed=(), layers=1, parts=1
):
    """A tiny model with random weights and a SentencePiece vocabulary, which ends a text with id 2 or the last id
    before the padding. It is a `llama`, a `gemma2` with a sliding window, a `phi3` with LongRoPE, a recurrent `mamba`
    or a hybrid `lfm2`. With several `parts`, their files are named after `path`.
    """
    blocks = [_CONVOLUTION, _BLOCKS["lfm2"]] if architecture == "lfm2" else [_BLOCKS[architecture]] * layers
    norm = "token_embd_norm.weight" if architecture == "lfm2" else "output_norm.weight"
    shapes = {"token_embd.weight": (size, _WIDTH), norm: (_WIDTH,)}
    for number, block in enumerate(blocks):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in ({"attn_norm.weight": (_WIDTH,)} | block).items()}

    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=math.ceil(len(shapes) / parts) if parts > 1 else 0)
    inner, heads = {"mamba": (0, (0, 0)), "lfm2": (_INNER, (2, [0, 2]))}.get(architecture, (_INNER, (2, 2)))
    describe_llama(writer, layers=len(blocks), width=_WIDTH, inner=inner, heads=heads, context=context)
    if architecture == "gemma2":
        writer.add_sliding_window(4)
    elif architecture == "lfm2":
        writer.add_shortconv_l_cache(3)
    elif architecture == "phi3":
        writer.add_rope_scaling_orig_ctx_len(ORIGINAL_CONTEXT)
        writer.add_tensor("rope_factors_short.weight", np.linspace(1, 1.5, 8, dtype=np.float32))
        writer.add_tensor("rope_factors_long.weight", np.linspace(2, 16, 8, dtype=np.float32))
    elif architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(_INNER)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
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

    random = np.random.default_rng(0)
    for name, shape in shapes.items():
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
