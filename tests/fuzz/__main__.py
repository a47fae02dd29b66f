"""Gives damaged input to each of our readers, under caps on memory and time. Anything but a PlaygroundError fails."""

import argparse
import faulthandler
import random
import resource
import signal
import sys
import traceback
from collections import Counter

from playground import PlaygroundError
from tests.fuzz import bodies, readers

READERS = [readers.presets, readers.links, readers.importers, readers.rows, readers.grammars, readers.runs]
READERS += [bodies.bodies]
MEMORY = 3 << 30  # bytes of address space, of which the libraries and their threads take about half
SECONDS = 20  # of CPU time for one input


class TooSlow(BaseException):
    pass


def too_slow(*_):
    raise TooSlow


def fuzz(reader, seed, cases):
    """Prints each distinct failure once, and returns how many inputs were read, refused and failed."""
    outcomes, seen = Counter(read=0, refused=0, failed=0), set()
    for case in cases:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            reader(random.Random(f"{seed} {case}"))
            outcomes["read"] += 1
        except PlaygroundError:
            outcomes["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            outcomes["failed"] += 1
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "-packages" not in frame.filename]
            if (place := ours[-1][:2]) not in seen:
                seen.add(place)
                print(f"--only {reader.__name__} --seed {seed} --case {case}: {error!r:.300}")
                print(*traceback.format_list(ours[-4:]), sep="", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--cases", type=int, default=2000, help="inputs for each reader")
    arguments.add_argument("--only", nargs="+", choices=[reader.__name__ for reader in READERS])
    arguments.add_argument("--case", type=int, help="repeat just this one")
    options = arguments.parse_args()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, too_slow)
    failed = 0
    for reader in READERS:
        if reader.__name__ in (options.only or [reader.__name__]):
            outcomes = fuzz(reader, options.seed, range(options.cases) if options.case is None else [options.case])
            print(f"{reader.__name__}: " + ", ".join(f"{count} {name}" for name, count in outcomes.items()), flush=True)
            failed += outcomes["failed"]
    sys.exit(bool(failed))
