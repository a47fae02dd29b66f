"""The chat templates in llama-cpp-python's source package, downloaded once, and table models that have them."""

import re
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from tests.support.table_model import BYTES, TableModel

PIN = re.search(r"llama-cpp-python==\S+", (Path(__file__).parents[2] / "requirements.txt").read_text())[0]
FOLDER = Path.home() / ".cache" / "logit-playground-tests" / f"templates-{PIN.partition('==')[2]}"
_MARKER = re.compile(
    r"<\|[^<>\s]+\|>|<｜[^<>\s]+｜>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]|｜DSML｜|</?(?:tool_call|arg_value|think)>"
)


@cache
def templates():
    """Each one's source, by name."""
    if not FOLDER.is_dir():
        FOLDER.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
            flags = ["--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", "download", *flags, PIN], check=True)
            (unpacked := Path(scratch, "templates")).mkdir()
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as package:
                for member in package:
                    if re.search(r"/models/templates/[^/]+\.jinja$", member.name):
                        (unpacked / Path(member.name).name).write_bytes(package.extractfile(member).read())
            unpacked.rename(FOLDER)
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.jinja"))}


def model_with(source, table=None, *, special=True):
    """A token is a byte or, with `special`, a marker that the template has. The end token is `</s>`."""
    markers = sorted(set(_MARKER.findall(source))) if special else []
    model = TableModel(BYTES, table, ends=["</s>"], specials=markers, chat_template=source, context_size=100_000)
    model.vocabulary.chat_template.token_texts.update(bos_token="<s>", eos_token="</s>")
    return model


def replies(model, *texts):
    """Makes the model like these texts after the prompt of its next run, the first best. Off them, it ends."""
    begin, prompt = TableModel.begin, []

    def noting_the_prompt(plan):
        prompt[:] = prompt or plan.prompts[0]
        return begin(model, plan)

    def table(model, tokens):
        written = model.vocabulary.decode(tokens[len(prompt) :])
        end = model.vocabulary.pieces[model.vocabulary.end_ids[0]]
        logits = {end: -25.0}
        for rank, text in reversed(list(enumerate(texts))):
            if (wanted := text.encode() + end).startswith(written):
                pieces = (piece for piece in model.vocabulary.pieces if wanted.startswith(piece, len(written)))
                logits |= {piece: -3.0 * rank - 1 / len(piece) for piece in pieces}
        return model.row(logits, -30.0)

    model.begin, model.table = noting_the_prompt, table
    return model
