"""Where `conditioning` cannot apply, which is said before the run."""

from __future__ import annotations

from backends import Backend
from playground.engine.compiling.segment import Segment
from playground.engine.partial_rows import lists_top
from playground.errors import PresetError
from playground.steering.samplers import GREEDY

_OR_LOCAL = "or set conditioning to local."


def check_conditioning(model: Backend, segment: Segment) -> list[str]:
    """Raises for settings that the method cannot sample under. Returns warnings."""
    settings, method = segment.settings, segment.settings.conditioning
    if method == "local" or not settings.max_tokens:
        return []
    if segment.select:
        return [f"conditioning: {method} is not used for a select, which already weighs whole options."]
    if lists_top(model):
        raise PresetError(
            "conditioning",
            f"{method} needs all tokens' probabilities, and a server lists only some. Use a local model, {_OR_LOCAL}",
        )
    if settings.sampling.temperature < GREEDY:
        raise PresetError(
            "conditioning", f"{method} needs random sampling, which temperature 0 turns off. Raise it, {_OR_LOCAL}"
        )
    on = [key for key in segment.pipeline.sampler_keys if key != "temperature"]
    on += ["guidance_min_p"] if settings.guidance_min_p and segment.negatives else []
    if on:
        raise PresetError(
            "conditioning",
            f"{method} cannot be used with samplers other than temperature. Turn off {', '.join(on)}, {_OR_LOCAL}",
        )
    for name, penalty in zip(segment.bans.names, segment.bans.penalties, strict=True):
        if penalty is not None:
            raise PresetError(
                name, f"a ban with a penalty cannot be used with {method}. Make it a negative bias, {_OR_LOCAL}"
            )
    if not segment.searches and segment.entry is None and not segment.until:
        return [f"conditioning: {method} changes nothing here, as there is no ban and no constraint."]
    return []
