"""The documented import path for opening and saving presets. The code is in `playground.formats`.

Nothing in `playground` imports this module, because `formats` is a layer above `preset`.
"""

from playground.formats.loading import load_preset, open_preset, preset_yaml, save_preset

__all__ = ["load_preset", "open_preset", "preset_yaml", "save_preset"]
