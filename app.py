"""`python app.py` starts the playground. It takes the same arguments as `logit-playground`."""

from playground.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
