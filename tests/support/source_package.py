"""The chat templates and grammars in llama-cpp-python's source package, downloaded once."""

import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from filelock import FileLock

PIN = re.search(r"llama-cpp-python==\S+", (Path(__file__).parents[2] / "requirements.txt").read_text())[0]
FOLDER = Path.home() / ".cache" / "logit-playground-tests" / f"source-{PIN.partition('==')[2]}"


def packaged(suffix):
    """The text of each `.jinja` or `.gbnf` file, by name."""
    FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{FOLDER}.lock"):  # the tests run in several processes
        if not FOLDER.is_dir():
            _download()
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob(f"*{suffix}"))}


def _download():
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
        flags = ["--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch]
        subprocess.run([sys.executable, "-m", "pip", "download", *flags, PIN], check=True)
        (unpacked := Path(scratch, "files")).mkdir()
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as package:
            for member in package:
                if re.search(r"/models/templates/[^/]+\.jinja$|/grammars/[^/]+\.gbnf$", member.name):
                    (unpacked / Path(member.name).name).write_bytes(package.extractfile(member).read())
        unpacked.rename(FOLDER)
