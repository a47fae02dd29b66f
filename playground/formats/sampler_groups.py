"""The keys of `sampling` that other tools turn on and off together. From DRY on, the first key is the switch."""

CUTS = ("top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability")
PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")
DRY = ("dry_multiplier", "dry_base", "dry_allowed_length", "dry_breakers")
XTC = ("xtc_probability", "xtc_threshold")
DYNAMIC = ("dynamic_temperature", "dynamic_exponent")
ADAPTIVE = ("adaptive_target", "adaptive_decay")
SWITCHES = {key: group[0] for group in (DRY, XTC, DYNAMIC, ADAPTIVE) for key in group}
WHOLE_CONTEXT = 131_072  # our `penalty_window` of 0, for the tools that have no value for "all"
