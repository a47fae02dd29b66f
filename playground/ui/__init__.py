"""The page, with its routes, scripts and styles, and two of its parts as components for any Gradio app."""

from playground.ui.components import PresetEditor, RunViewer

__all__ = ["PresetEditor", "RunViewer"]
