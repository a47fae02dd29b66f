"""The keys of `sampling` that other tools turn on and off together. The first key of DRY and XTC is the switch."""

CUTS = ("top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability")
PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")
DRY = ("dry_multiplier", "dry_base", "dry_allowed_length", "dry_breakers")
XTC = ("xtc_probability", "xtc_threshold")
