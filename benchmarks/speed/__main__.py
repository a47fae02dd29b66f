"""Runs us and each peer in turns, in one process, and prints how many times as fast we are. Exits 1 under a target."""

import argparse
import os
import statistics
import sys
from pathlib import Path

import playground
from benchmarks.command import print_table
from benchmarks.speed import costs, serving
from benchmarks.speed.races import device_races, gguf_races, transformers_races
from benchmarks.speed.timing import spread
from tests.support.gguf_files import smollm_gguf
from tests.support.servers import llama_server

PARTS = ["gguf", "transformers", "device", "core", "servers", "clients", "chats", "long", "rewinding", "start"]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a SmolLM2 model's name")
    parser.add_argument("--device")
    parser.add_argument("--dtype", default="float32", help="for transformers")
    parser.add_argument("--onednn", action=argparse.BooleanOptionalAction, help="for transformers")
    parser.add_argument("--threads", type=int, default=min(4, os.cpu_count()))
    parser.add_argument("--tokens", type=int, default=64, help="written in a lap")
    parser.add_argument("--laps", type=int, default=5)
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the races whose row holds this text")
    parser.add_argument("--server", metavar="URL", help="for servers: one that is running, in place of llama-server")
    parser.add_argument("--phrases", type=Path, metavar="FILE", help="for rewinding: a JSON list of phrases")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    missed = []
    for part in options.parts or PARTS:
        print("\n## start\n" if part == "start" else f"\n## {part}: {options.model}, {options.threads} threads\n")
        missed += measure(part, options) or []
        sys.stdout.flush()
    for race in missed:
        print(f"MISSED: {race.work}, beside {race.beside}")
    sys.exit(1 if missed else 0)


def measure(part, options):
    if part == "start":
        return costs.start_up(options.laps)
    if part == "rewinding" and not options.phrases:
        return print("Skipped: give --phrases.")
    if part == "servers":
        return servers(options)
    shared = {"device": options.device, "threads": options.threads}
    if part == "transformers":
        model = playground.load_model(options.model, dtype=options.dtype, onednn=options.onednn, **shared)
        return report(transformers_races(model, options.model, options.tokens), options)
    path = smollm_gguf(options.model)
    model = playground.load_model(path, **shared)
    if part == "gguf":
        return report(gguf_races(model, path, options.threads, options.tokens), options)
    if part == "chats":
        return serving.chats(model)
    if part == "clients":
        device = ["--device", options.device] if options.device else []
        missed = report(serving.client_races(model, device, options.threads, options.tokens), options)
        print("\nOn transformers:\n", flush=True)
        model, flags = playground.load_model(options.model, **shared), [*device, "--dtype", options.dtype]
        return missed + report(serving.client_races(model, flags, options.threads, options.tokens), options)
    if part == "device":
        return report(device_races(model, 4 * options.tokens), options)
    if part == "core":
        return costs.core(model, options.laps)
    if part == "long":
        return costs.long_run(model)
    return costs.rewinding(model, options.phrases, 2 * options.laps, 4 * options.tokens)


def servers(options):
    if options.server:
        return report(serving.server_races(options.server, options.tokens), options)
    if not os.environ.get("LLAMA_SERVER"):
        return print("Skipped: set LLAMA_SERVER, or give --server.")
    flags = ["--parallel", "4", "--ctx-size", "4096", "--threads", str(options.threads)]
    with llama_server(smollm_gguf(options.model), *flags) as (address, _):
        return report(serving.server_races(address, options.tokens), options)


def report(races, options):
    rows, missed = [], []
    for race in races:
        if options.only not in f"{race.work} {race.beside}":
            continue
        times = race.run(options.laps)
        ratios = [theirs / ours for ours, theirs in times]
        seconds = [f"{statistics.median(each):.3f}" for each in zip(*times, strict=True)]
        rows.append(
            [race.work, race.beside, spread(ratios, unit="×"), f"{race.target}×" if race.target else "", *seconds]
        )
        if race.target and statistics.median(ratios) < race.target:
            missed.append(race)
    print_table(["work", "beside", "our speed", "target", "our seconds", "theirs"], rows)
    return missed


if __name__ == "__main__":
    main()
