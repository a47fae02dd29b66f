"""Seconds to import a long list, run it, save it as a preset and open it again."""

import tempfile
import time
from pathlib import Path

import playground
from benchmarks import command


def measure(model, options):
    rows = []

    def timed(step, function, *arguments):
        clock, cpu = time.perf_counter(), time.process_time()
        value = function(*arguments)
        rows.append([step, f"{time.perf_counter() - clock:.1f}", f"{time.process_time() - cpu:.1f}"])
        return value

    preset = timed("import", playground.load_preset, options.phrases).replace(prompt="Once upon a time", seed=1)
    result = timed("run", playground.generate, model, preset)
    with tempfile.TemporaryDirectory() as folder:
        timed("save", playground.save_preset, preset, Path(folder, "list.yaml"))
        again = timed("open", playground.load_preset, Path(folder, "list.yaml"))
    command.print_table(["step", "seconds", "CPU seconds"], rows)
    print(f"\n{len(preset.bans):,} bans, {len(result.steps)} tokens, {len(result.rewinds)} rewinds")
    return [] if again == preset else ["the preset that was opened differs from the one that was saved"]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("phrases", type=Path, help="a list in any format that can be imported")
    command.run(arguments, measure)
