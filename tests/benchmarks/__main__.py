import argparse
import compileall
import importlib
import multiprocessing
import tempfile
from pathlib import Path

import llm_cost_baseline
from support.environment import isolate_environment

SECTIONS = (
    "startup",
    "suite",
    "instructions",
    "calls",
    "simulator",
    "frameworks",
    "sources",
    "pricing",
    "scanning",
    "commands",
    "transcripts",
    "noise",
    "billing",
)


def run_section(section):
    module = importlib.import_module(f"benchmarks.{section}")
    print(f"\n{module.__doc__}\n", flush=True)
    with isolate_environment(), tempfile.TemporaryDirectory() as directory:
        for line in module.run_benchmark(Path(directory)):
            print(f"  {line}", flush=True)


parser = argparse.ArgumentParser(prog="python tasks.py bench")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
sections = parser.parse_args().sections or SECTIONS
# As pip does for an installed package.
compileall.compile_dir(Path(llm_cost_baseline.__file__).parent, quiet=1)
for section in sections:
    # Each in its own process, because a command's peak memory starts from its parent's.
    worker = multiprocessing.get_context("fork").Process(target=run_section, args=(section,))
    worker.start()
    worker.join()
    if worker.exitcode:
        raise SystemExit(worker.exitcode)
