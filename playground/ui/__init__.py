"""The page: Gradio panels, the routes that its scripts call, and the scripts and styles themselves."""
