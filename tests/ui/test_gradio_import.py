import subprocess
import sys

SCRIPT = """
import sys
from playground.ui.gradio_import import import_gradio

opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
import_gradio()
assert "gradio.components.html" in sys.modules
assert not [path for path in opened if path.endswith(".pyi")]
assert not [finder for finder in sys.meta_path if type(finder).__module__.startswith("playground")]
"""


def test_gradio_is_imported_without_rewriting_its_type_stubs():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
