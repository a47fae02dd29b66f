"""Writes tiny transformers models with random weights and a SentencePiece-style tokenizer, trained on the spot."""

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
    settings = ARCHITECTURES.get(architecture, _ATTENTION) | settings
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer) + padding, bos_token_id=1, eos_token_id=2, pad_token_id=0, **settings
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weights in model.parameters():
        if weights.ndim > 1:  # the usual small weights give logits that hardly depend on earlier tokens
            torch.nn.init.normal_(weights, std=0.3)
    model.generation_config.eos_token_id = list(end_ids)
    model.generation_config.suppress_tokens = list(suppressed) or None
    model.save_pretrained(folder)
    return folder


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
