"""The documented import path for exporting. The code is in `playground.formats`."""

from playground.formats.exporting import FORMATS, export
from playground.formats.writing.result import Exported, Mark, MarkGroup

__all__ = ["FORMATS", "Exported", "Mark", "MarkGroup", "export"]
