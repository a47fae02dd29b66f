"""The page with the slow table model, as a process that a test can kill: `python -m` this, with a port and flags."""

import sys

from playground.cli import main
from playground.serving import models
from tests.ui.conftest import slow, table_model

if __name__ == "__main__":
    models.load_model = lambda name, **options: table_model(slow, name)
    main(["--model", "slow", "--port", *sys.argv[1:]])
