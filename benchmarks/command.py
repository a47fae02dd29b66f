"""What every benchmark's command line shares: the model's flags, progress, the table and the exit status."""

import argparse
import sys
import time

import playground


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="as for load_model")
    arguments.add_argument("--device")
    arguments.add_argument("--dtype")
    arguments.add_argument("--threads", type=int)
    return arguments


def run(arguments, measure):
    """`measure(model, options)` prints its figures and returns the promises that were broken."""
    options = arguments.parse_args()
    try:
        model = playground.load_model(
            options.model, device=options.device, dtype=options.dtype, threads=options.threads
        )
        print(model.name, dict(model.environment), end="\n\n")
        started = time.monotonic()
        broken = measure(model, options)
    except (playground.PlaygroundError, OSError) as error:
        arguments.error(str(error))
    print(f"\n{time.monotonic() - started:.0f} seconds")
    for promise in broken:
        print("BROKEN:", promise)
    sys.exit(1 if broken else 0)


def progress(*parts):
    print(*parts, file=sys.stderr, flush=True)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
