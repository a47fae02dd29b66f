"""Memory while 16 clients send mixed requests. Exits 1 if a reply is wrong, anything is left over, or memory grows.

python -m benchmarks.soak [REQUESTS]
"""

import sys
import time

import psutil

from tests.api.soak import soak

MAX_GROWTH = 10  # MB after the first fifth, by when the list of recent runs is full and the allocator has settled


def main():
    requests = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    process, sizes, times = psutil.Process(), [], []

    def measure(done):
        times.append(time.perf_counter())
        if done % (requests // 5) == 0:
            sizes.append(process.memory_info().rss / 1e6)
            print(f"{done:>7,} requests  {sizes[-1]:.1f} MB resident, clients included")

    report = soak(16, requests, measure)
    if (growth := sizes[-1] - sizes[0]) > MAX_GROWTH:
        report.broken.append(f"memory grew by {growth:.0f} MB")
    print(f"{dict(report.kinds)} at {requests / (times[-1] - times[0]):.0f} a second; memory {growth:+.1f} MB")
    print("\n".join(report.broken) or "Every promise was kept.")
    return 1 if report.broken else 0


if __name__ == "__main__":
    sys.exit(main())
