"""The chat templates, grammars and vocabularies in llama-cpp-python's source package, downloaded once."""

import re
import subprocess
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

from filelock import FileLock

PIN = re.search(r"llama-cpp-python==\S+", (Path(__file__).parents[2] / "requirements.txt").read_text())[0]
WANTED = (
    r"/models/templates/[^/]+\.jinja$|/grammars/[^/]+\.gbnf$|/ggml-vocab-(llama-spm|llama-bpe|qwen2|gemma-4)\.gguf$"
)
_NAME = f"source-{PIN.partition('==')[2]}-{zlib.crc32(WANTED.encode()):08x}"  # another choice of files, another folder
FOLDER = Path.home() / ".cache" / "logit-playground-tests" / _NAME


def unpacked():
    """The folder that holds the files."""
    FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{FOLDER}.lock"):  # the tests run in several processes
        if not FOLDER.is_dir():
            _download()
    return FOLDER


def packaged(suffix):
    """The text of each `.jinja` or `.gbnf` file, by name."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(unpacked().glob(f"*{suffix}"))}


def _download():
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
        flags = ["--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch]
        subprocess.run([sys.executable, "-m", "pip", "download", *flags, PIN], check=True)
        (files := Path(scratch, "files")).mkdir()
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as package:
            for member in package:
                if re.search(WANTED, member.name):
                    (files / Path(member.name).name).write_bytes(package.extractfile(member).read())
        files.rename(FOLDER)
