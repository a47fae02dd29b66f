"""Writes tiny transformers models with random weights and a SentencePiece-style tokenizer, trained on the spot."""

import copy
import json
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SPECIALS = ["<unk>", "<s>", "</s>", "<|turn|>"]
TEMPLATE = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}[bot]"
CONTEXT = 1024

_TEXT = ["the cat sat on a mat.", "a quick brown fox jumps over the lazy dog.", "that cat and the hat"]
_SHAPE = {"hidden_size": 32, "num_hidden_layers": 2}
_ATTENTION = _SHAPE | {
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
}
# By the kind of cache that each needs.
ARCHITECTURES = {
    "llama": _ATTENTION,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},  # learnt positions
    "mistral": _ATTENTION | {"sliding_window": 4},
    "gemma2": _ATTENTION | {"sliding_window": 4, "head_dim": 8},  # sliding and full layers in turn
    "bloom": _SHAPE | {"n_head": 4},  # ALiBi
    "mamba": _SHAPE | {"state_size": 4},  # recurrent
    "mamba2": _SHAPE | {"state_size": 4, "num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 16},
    "lfm2": _ATTENTION | {"layer_types": ["conv", "full_attention"]},  # hybrids
    "jamba": _ATTENTION | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "mamba_d_state": 4},
    "bamba": _ATTENTION | {"attn_layer_indices": [1], "mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 16},
}
ORIGINAL_CONTEXT = 300  # of the LongRoPE models
_LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "original_max_position_embeddings": ORIGINAL_CONTEXT,
    "short_factor": [1.0, 1.1, 1.2, 1.3],
    "long_factor": [2.0, 4.0, 8.0, 16.0],
}
_HEADS = _ATTENTION | {"head_dim": 8}
_SLIDING = _HEADS | {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
_EYE = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_QWEN_EYE = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
_QWEN_TEXT = _HEADS | {"rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 1, 1]}}
_DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 8}
_EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_MISTRAL4 = _ATTENTION | _LATENT | _EXPERTS | {"num_key_value_heads": 4}
# Recent families. What follows a comma names a variant.
RECENT = {
    "phi3": _ATTENTION | {"rope_parameters": _LONG_ROPE, "original_max_position_embeddings": ORIGINAL_CONTEXT},
    "phi3, sliding": _ATTENTION
    | {"rope_parameters": _LONG_ROPE, "original_max_position_embeddings": ORIGINAL_CONTEXT, "sliding_window": CONTEXT},
    "phimoe": _ATTENTION
    | {"rope_parameters": _LONG_ROPE | {"short_mscale": 1.1, "long_mscale": 1.3}, "num_local_experts": 2},
    "llama, dynamic": _ATTENTION | {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 10000.0, "factor": 4.0}},
    "gpt_oss": _SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "mistral4": _MISTRAL4,
    "mistral3": {"text_config": _HEADS | {"model_type": "ministral3"}, "vision_config": _EYE},
    "mistral3, of mistral4": {"text_config": _MISTRAL4 | {"model_type": "mistral4"}, "vision_config": _EYE},
    "qwen2_vl": {"text_config": _QWEN_TEXT, "vision_config": {"depth": 1, "embed_dim": 16, "num_heads": 2}},
    "qwen2_5_vl": {"text_config": _QWEN_TEXT, "vision_config": _QWEN_EYE},
    "qwen3_vl": {"text_config": _QWEN_TEXT, "vision_config": _QWEN_EYE | {"deepstack_visual_indexes": []}},
    "qwen3_5": {"text_config": _HEADS | _DELTA_NET, "vision_config": _QWEN_EYE},
    "gemma3": {"text_config": _SLIDING, "vision_config": _EYE},
    "gemma3n_text": _SLIDING
    | {"layer_types": 2 * _SLIDING["layer_types"], "num_hidden_layers": 4, "num_kv_shared_layers": 2}
    | {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 512, "laurel_rank": 4},
    "gemma4": {
        "text_config": _SLIDING
        | {"layer_types": 2 * _SLIDING["layer_types"], "num_hidden_layers": 4, "num_kv_shared_layers": 2}
        | {"global_head_dim": 16, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 512},
        "vision_config": _EYE | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
    },
}
# Multimodal models that cannot continue a text: the first sees ahead in its prompt, and the second needs an image.
UNSUITED = {
    "paligemma": {"text_config": _HEADS | {"model_type": "gemma"}, "vision_config": _EYE, "projection_dim": 32},
    "kosmos-2": {
        "text_config": {"embed_dim": 32, "layers": 1, "ffn_dim": 32, "attention_heads": 2},
        "vision_config": _EYE,
    },
}


def random_model(
    folder, architecture="llama", *, padding=0, end_ids=(2,), suppressed=(), dummy_prefix="metaspace", **settings
):
    """Saves the model and its tokenizer in `folder`. `padding` is how many more logits there are than tokens."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_tokenizer(dummy_prefix)),
        unk_token="<unk>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATE,
    )
    tokenizer.save_pretrained(folder)
    settings = copy.deepcopy((ARCHITECTURES | RECENT | UNSUITED).get(architecture, _ATTENTION) | settings)
    ids = {"vocab_size": len(tokenizer) + padding, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    settings.get("text_config", settings).update(ids)
    config = transformers.AutoConfig.for_model(architecture.partition(",")[0], **settings)
    torch.manual_seed(0)
    model = published_class(config).from_config(config)
    for weights in model.parameters():
        if weights.ndim > 1:  # the usual small weights give logits that hardly depend on earlier tokens
            torch.nn.init.normal_(weights, std=0.3)
    model.generation_config.eos_token_id = list(end_ids)
    model.generation_config.suppress_tokens = list(suppressed) or None
    model.save_pretrained(folder)
    return folder


def published_class(config):
    """The class that a checkpoint is saved from. For a multimodal model, that has its vision tower too."""
    multimodal = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return transformers.AutoModelForImageTextToText if multimodal else transformers.AutoModelForCausalLM


@cache
def _tokenizer(dummy_prefix):
    """Converters have put the space before the first word in two ways: by `metaspace` and by `normalizer`."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trained.train_from_iterator(_TEXT, trainers.BpeTrainer(vocab_size=70, show_progress=False))
    learnt = json.loads(trained.to_str())["model"]
    names = [*SPECIALS, *(f"<0x{byte:02X}>" for byte in range(256)), *learnt["vocab"]]
    ids = {name: token for token, name in enumerate(names)}

    tokenizer = Tokenizer(models.BPE(ids, list(map(tuple, learnt["merges"])), unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(SPECIALS)
    if dummy_prefix == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer.to_str()
