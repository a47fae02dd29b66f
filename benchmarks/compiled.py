"""A transformers step with a static cache and torch.compile, beside our own step. It needs a C++ compiler."""

import statistics
import time

import torch
import torch._inductor.config
from transformers import AutoModelForCausalLM, StaticCache

from backends import Plan, Query
from benchmarks import command

PROMPT = tuple(range(500, 520))
STEPS = 40


@torch.no_grad()
def measure(model, options):
    dtype, device = getattr(torch, model.environment["dtype"]), model.environment["device"]
    peer = AutoModelForCausalLM.from_pretrained(model.name, dtype=dtype).to(device)
    cache = StaticCache(config=peer.config, max_cache_len=256)
    peer(torch.tensor([PROMPT], device=device), past_key_values=cache)
    tuning = {"triton.cudagraphs": True} if device.startswith("cuda") else {"freezing": True}
    with torch._inductor.config.patch(tuning):
        return race(model, torch.compile(peer.forward), cache, device)


def race(model, compiled, cache, device):
    model.begin(Plan((PROMPT,)))

    tokens, times, gap = PROMPT, [], 0
    for token in range(900, 900 + STEPS):
        tokens += (token,)
        began = time.perf_counter()
        ours = model.logits([Query(tokens)])[0].logits[0]
        between = time.perf_counter()
        theirs = compiled(torch.tensor([[token]], device=device), past_key_values=cache).logits[0, 0].float().cpu()
        times.append((between - began, time.perf_counter() - between))
        gap = max(gap, float(abs(ours - theirs.numpy()).max()))
    rows = [
        [name, f"{each[0] + each[1]:.1f} s", f"{1000 * statistics.median(each[2:]):.1f} ms"]
        for name, each in zip(["ours", "compiled"], zip(*times, strict=True), strict=True)
    ]
    command.print_table(["", "the first two steps", "a later step"], rows)
    return [f"the logits differ by {gap}"] if gap > 10 * model.tolerance else []


if __name__ == "__main__":
    command.run(command.parser(__doc__), measure)
