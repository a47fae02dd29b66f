"""`python app.py` takes the same arguments as `logit-playground`. Imported, it has the Gradio app as `demo`."""

if __name__ == "__main__":
    from playground.cli import main  # most commands have no use for Gradio, which is slow to import

    raise SystemExit(main())

from playground.ui.launching import PlaygroundBlocks

demo = PlaygroundBlocks()
