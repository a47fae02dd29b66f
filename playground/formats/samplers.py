"""Our samplers as other tools group and order them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from playground.formats.reading.builder import PresetBuilder
from playground.preset.sampling import MOVABLE, Sampling

# The keys that are turned on and off together. From DRY on, the first is the switch.
CUTS = ("top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability")
PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")
DRY = ("dry_multiplier", "dry_base", "dry_allowed_length", "dry_breakers")
XTC = ("xtc_probability", "xtc_threshold")
DYNAMIC = ("dynamic_temperature", "dynamic_exponent")
ADAPTIVE = ("adaptive_target", "adaptive_decay")
SWITCHES = {key: group[0] for group in (DRY, XTC, DYNAMIC, ADAPTIVE) for key in group}
WHOLE_CONTEXT = 131_072  # our `penalty_window` of 0, for the tools that have no value for "all"

# Our key, and its name in SillyTavern, KoboldCpp, llama.cpp and any other tool. It is empty where the tool lacks it.
# No name means different things in two tools, so a reader takes the first that it finds.
_NAMES_BY_TOOL = {
    "temperature": ("temp", "temperature", "temperature"),
    "top_k": ("top_k",) * 3,
    "top_p": ("top_p",) * 3,
    "min_p": ("min_p",) * 3,
    "typical_p": ("typical_p", "typical", "typical_p", "typ_s"),
    "top_n_sigma": ("nsigma", "nsigma", "top_n_sigma"),
    "temperature_last": ("temperature_last", "", ""),
    "repetition_penalty": ("rep_pen", "rep_pen", "repeat_penalty", "repetition_penalty"),
    "frequency_penalty": ("freq_pen", "", "frequency_penalty"),
    "presence_penalty": ("presence_pen", "presence_penalty", "presence_penalty"),
    "penalty_window": ("rep_pen_range", "rep_pen_range", "repeat_last_n", "repetition_penalty_range"),
    **{key: (key,) * 3 for key in DRY},
    "dry_breakers": ("dry_sequence_breakers",) * 3,
    **{key: (key,) * 3 for key in XTC},
    "dynamic_temperature": ("", "dynatemp_range", "dynatemp_range"),
    "dynamic_exponent": ("dynatemp_exponent", "dynatemp_exponent", "dynatemp_exponent", "dynamic_exponent"),
    "smoothing_factor": ("smoothing_factor", "smoothing_factor", ""),
    **{key: (key,) * 3 for key in ADAPTIVE},
}
NAMES = {key: tuple(filter(None, names)) for key, names in _NAMES_BY_TOOL.items()}
SILLYTAVERN_NAMES, KOBOLDCPP_NAMES, LLAMA_CPP_NAMES = (
    {key: names[tool] for key, names in _NAMES_BY_TOOL.items() if names[tool]} for tool in range(3)
)

# What a tool's list of the samplers in order calls them.
LLAMA_CPP = {"typical_p": "typ_p", "xtc_probability": "xtc", "smoothing_factor": ""}
WEBUI = {"temperature": "temperature dynamic_temperature", "smoothing_factor": "quadratic_sampling"}
WEBUI |= {"xtc_probability": "xtc"}
_KEYS = {name: key for names in (LLAMA_CPP, WEBUI) for key, written in names.items() for name in written.split()}
_KEYS |= {"typical": "typical_p", "top_nsigma": "top_n_sigma", "temp": "temperature", "quadratic": "smoothing_factor"}
_KEYS |= {"dry": "dry_multiplier", "adaptive_p": "adaptive_target"}


def as_keys(names: Iterable[str]) -> list[str]:
    """A tool's list of samplers, by the key that turns each on here."""
    keys = [PENALTIES if name == "penalties" else [_KEYS.get(name, name)] for name in map(str.strip, names)]
    return list(dict.fromkeys(key for group in keys for key in group))


def as_names(sampling: Sampling, names: Mapping[str, str]) -> list[str]:
    """Every sampler in our order, under a tool's `names` for those that it calls something else."""
    return [name for key in sorted(MOVABLE, key=sampling.rank) for name in names.get(key, key).split()]


def unusual(builder: PresetBuilder, keys: Sequence[str]) -> list[str]:
    """The samplers that are on, as a tool lists them. Nothing if that is how they would run here anyway."""
    sampling = Sampling(**builder.sampling)
    on = [key for key in keys if key in MOVABLE and key in acting(sampling)]
    usual = sorted(sorted(on, key=MOVABLE.index), key=sampling.rank)
    return [] if sorted(on, key=sampling.rank) == usual else on


def follows(sampling: Sampling, keys: Sequence[str]) -> bool:
    """Whether the samplers that are on run in the order of a tool's list, as far as it names them."""
    ours = acting(sampling)
    return [key for key in keys if key in ours] == [key for key in ours if key in keys]


def acting(sampling: Sampling) -> list[str]:
    """The samplers of `MOVABLE` that are on, in the order in which they run."""
    on = [key for key in MOVABLE if getattr(sampling, key) != Sampling.model_fields[key].default]
    return sorted(dict.fromkeys(["temperature"] * bool(sampling.dynamic_temperature) + on), key=sampling.rank)


def read_order(builder: PresetBuilder, name: str, keys: Sequence[str], fixed: Collection[str] = ()) -> None:
    """Sets `order` if the list `name` has an unusual one, and notes what `order` cannot say.

    The samplers that the tool keeps in a `fixed` place do not make a list unusual.
    """
    if keys:
        builder.state_off("order")
    if unusual(builder, [key for key in keys if key not in fixed]):
        builder.put("order", unusual(builder, keys), name)
    on = [key for key in keys if key in builder.sampling]
    after_a_sampler = on[next((at for at, key in enumerate(on) if key in MOVABLE), len(on)) :]
    if {*PENALTIES, "dry_multiplier"} & {*after_a_sampler}:
        builder.changed(f"{name}: a penalty comes after another sampler there, and before all of them here.")
    if "adaptive_target" in on[:-1]:
        builder.changed(f"{name}: adaptive-p always runs last here.")
