"""What a machine may lack. A test that needs it skips, and says how to get it."""

import os
import shutil

import pytest


def need_llama_cpp():
    return pytest.importorskip("llama_cpp", reason="GGUF support is not installed. Run `./run setup`.")


def need_program(name, variable, package):
    """The program's path. `package` is its name on conda-forge."""
    return shutil.which(os.environ.get(variable) or name) or pytest.skip(
        f"{name} was not found. Install it (conda-forge's package is {package}), "
        f"and put it on PATH or set {variable} to its path."
    )
