"""The sampling settings of a preset. Each default means "off"."""

from pydantic import Field, field_validator

from playground.preset.base import Filled, Part, slider, suggest
from playground.preset.limits import MAX_ORDER

# The samplers that `order` can move, in their usual order, and the other names that it takes for them.
MOVABLE = ("temperature", "smoothing_factor", "top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability")
_ALSO_CALLED = {"dynamic_temperature": "temperature", "xtc": "xtc_probability"}
_LAST = "adaptive_target"


class Sampling(Part):
    """How a token is drawn once the rules have had their say. Both sides of a comparison share it."""

    temperature: float = Field(default=1.0, ge=0, le=1000, json_schema_extra=slider(0, 2, 0.05))
    """Divides the logits. 0 always takes the best token."""
    top_k: int = Field(default=0, ge=0, json_schema_extra=slider(0, 200, 1))
    """Keep this many of the best tokens. 0 keeps all."""
    top_p: float = Field(default=1.0, ge=0, le=1, json_schema_extra=slider(0, 1, 0.01))
    """Keep the fewest best tokens that hold this much probability."""
    min_p: float = Field(default=0.0, ge=0, le=1, json_schema_extra=slider(0, 1, 0.01))
    """Drop tokens under this share of the best one's probability."""
    typical_p: float = Field(default=1.0, gt=0, le=1, json_schema_extra=slider(0.01, 1, 0.01))
    """Keep the tokens whose surprise is nearest the average, up to this much probability."""
    top_n_sigma: float = Field(default=0.0, ge=0, le=1000, json_schema_extra=slider(0, 5, 0.1))
    """Keep tokens within this many standard deviations of the best logit. 0 keeps all."""
    temperature_last: bool = False
    """Apply the temperature and smoothing after the cuts, so that they do not change which tokens survive."""
    dynamic_temperature: float = Field(default=0.0, ge=0, le=1000, json_schema_extra=slider(0, 2, 0.05))
    """The temperature falls by up to this much where the model is sure, and rises where it is unsure. 0 is off."""
    dynamic_exponent: float = Field(default=1.0, ge=0, le=1000, json_schema_extra=slider(0, 5, 0.05))
    """Dynamic temperature: above 1 it stays low until the model is very unsure, and below 1 it rises early."""
    smoothing_factor: float = Field(default=0.0, ge=0, le=1000, json_schema_extra=slider(0, 3, 0.01))
    """Evens out the best tokens, and pushes the rest further down. 0 is off; 0.2 to 0.3 is usual."""
    adaptive_target: float = Field(default=0.0, ge=0, le=1, json_schema_extra=slider(0, 1, 0.01))
    """Adaptive-p: favours tokens whose probability is near this. 0 is off. Use it with `min_p`."""
    adaptive_decay: float = Field(default=0.9, ge=0, le=0.99, json_schema_extra=slider(0, 0.99, 0.01))
    """Adaptive-p: it makes up for about the last 1 / (1 − decay) tokens."""
    repetition_penalty: float = Field(default=1.0, ge=0.001, le=1000, json_schema_extra=slider(0.5, 2, 0.01))
    """Divides the positive logits, and multiplies the negative ones, of tokens in the prompt or the output."""
    frequency_penalty: float = Field(default=0.0, ge=-1000, le=1000, json_schema_extra=slider(-2, 2, 0.05))
    """Subtracted from a token once for each time it is in the output."""
    presence_penalty: float = Field(default=0.0, ge=-1000, le=1000, json_schema_extra=slider(-2, 2, 0.05))
    """Subtracted from a token that is in the output."""
    penalty_window: int = Field(default=0, ge=0, json_schema_extra=slider(0, 4096, 1))
    """How many of the latest tokens the penalties and DRY look at. 0 is all of them."""
    dry_multiplier: float = Field(default=0.0, ge=0, le=1000, json_schema_extra=slider(0, 5, 0.05))
    """DRY: the penalty on a token that would extend a repeated run of tokens. 0 is off; 0.8 is usual."""
    dry_base: float = Field(default=1.75, ge=1, le=1000, json_schema_extra=slider(1, 4, 0.05))
    """DRY: the penalty is multiplied by this for each further token of the run."""
    dry_allowed_length: int = Field(default=2, ge=1, json_schema_extra=slider(1, 20, 1))
    """DRY: a repeated run may be this long without penalty."""
    dry_breakers: list[Filled] = ["\n", ":", '"', "*"]
    """DRY: a repeated run does not reach back past one of these texts."""
    xtc_threshold: float = Field(default=0.1, gt=0, le=1, json_schema_extra=slider(0.01, 0.5, 0.01))
    """XTC: of the tokens with at least this probability, only the least likely stays."""
    xtc_probability: float = Field(default=0.0, ge=0, le=1, json_schema_extra=slider(0, 1, 0.05))
    """XTC: the share of steps on which it acts. 0 is off."""
    order: list[str] = Field(default=[], max_length=MAX_ORDER)
    """Samplers to run first, in this order, such as `min_p` and `temperature`. The others follow in their usual one."""

    @field_validator("order")
    @classmethod
    def _check_order(cls, order: list[str]) -> list[str]:
        for place, name in enumerate(order):
            if name == _LAST and place < len(order) - 1:
                raise ValueError(f"{_LAST} always runs last. Move it to the end, or leave it out.")
            if name not in (*MOVABLE, *_ALSO_CALLED, _LAST):
                raise ValueError(f"{name[:60]!r} is not a sampler that can be moved. {suggest(name, MOVABLE)}")
            if name in order[:place]:
                raise ValueError(f"{name} is listed twice. Remove one.")
        return order

    def rank(self, key: str) -> tuple[bool, bool, int]:
        """Sorts samplers, given in their usual order, into the one that `order` and `temperature_last` ask for."""
        key, listed = _ALSO_CALLED.get(key, key), [_ALSO_CALLED.get(name, name) for name in self.order]
        return key == _LAST, self.temperature_last and key in MOVABLE[:2], [*listed, key].index(key)
