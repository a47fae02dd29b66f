"""The sampling settings of a preset. Each default means "off"."""

from __future__ import annotations

from pydantic import Field

from playground.preset.base import Filled, Part, slider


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
    """Apply the temperature after the cuts, so that it does not change which tokens survive."""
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
    """DRY: a token that holds one of these texts ends a run."""
    xtc_threshold: float = Field(default=0.1, gt=0, le=1, json_schema_extra=slider(0.01, 0.5, 0.01))
    """XTC: of the tokens with at least this probability, only the least likely stays."""
    xtc_probability: float = Field(default=0.0, ge=0, le=1, json_schema_extra=slider(0, 1, 0.05))
    """XTC: the share of steps on which it acts. 0 is off."""
