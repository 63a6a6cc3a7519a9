"""The commands by number of calls (goal: linear; at 20,000, half the time of revision 675784e)"""

import multiprocessing
import random

from benchmarks.timing import COMMAND, measure_process
from support.adapter import Gate
from support.sessions import build_call, build_session

COMMANDS = {
    "check": ("check", "run.json"),
    "update": ("update", "run.json", "--baseline", "updated.yaml"),
    "diff": ("diff", "old.yaml"),
    "comment": ("comment", "run.json", "--dry-run"),
    "price": ("price", "run.json", "--json"),
}


def generate_session(call_count, saved_tokens):
    rng = random.Random(1)

    def generate_test_calls(test):
        output_reduction = saved_tokens * (test % 10 == 0)
        return [
            build_call(
                rng.randrange(20, 200),
                read=0,
                output=rng.randrange(200, 900) - output_reduction,
                feature=f"feature-{test // 20}",
                question=rng.getrandbits(96),
                response_fields={"content": []},
            )
            for _ in range(2)
        ]

    return build_session(
        {f"test_{test}": generate_test_calls(test) for test in range(call_count // 2)}
    )


def write_project_files(directory, call_count):
    gate = Gate(directory)
    gate.update(generate_session(call_count, 100))
    gate.path.rename(directory / "old.yaml")
    gate.update(generate_session(call_count, 0)).save(directory / "run.json")
    (directory / "updated.yaml").write_bytes((directory / "old.yaml").read_bytes())


def run_benchmark(directory):
    for call_count in (2_000, 20_000, 200_000):
        (project := directory / str(call_count)).mkdir()
        # In a separate process, so that building the files does not count towards the commands'
        # memory.
        worker = multiprocessing.get_context("fork").Process(
            target=write_project_files, args=(project, call_count)
        )
        worker.start()
        worker.join()
        costs = {
            name: measure_process((*COMMAND, *arguments), project)
            for name, arguments in COMMANDS.items()
        }
        results = ", ".join(f"{name} {cost.seconds:.2f} s" for name, cost in costs.items())
        peak_megabytes = max(cost.megabytes for cost in costs.values())
        yield f"{call_count:,}: {results}; at most {peak_megabytes:.0f} MB"
