"""The `suite` section in instructions, extrapolated from one test and from a tenth of the tests"""

import re

from benchmarks.suite import FEATURE_COUNT, SUITES, VARIANTS, measure_command_seconds, record_suite

# One full collection in a small suite would be extrapolated as ten.
CONFTEST = "import gc\ngc.set_threshold(*gc.get_threshold()[:2], 10**6)\n"
VALGRIND = (
    *("env", "PYTHONHASHSEED=0", "valgrind", "--tool=cachegrind", "--cache-sim=no"),
    *("--cachegrind-out-file=counts.%p", "--quiet"),
)


def count_instructions(directory, command):
    """Return the instruction count of `command`, without its child processes."""
    measure_command_seconds(directory, *command)  # Writes the bytecode caches.
    measure_command_seconds(directory, *VALGRIND, *command)
    [path] = directory.glob("counts.*")
    count = int(re.search(r"^summary: (\d+)", path.read_text(), re.MULTILINE)[1])
    path.unlink()
    return count


def run_benchmark(directory):
    for index, (name, (test_count, *suite)) in enumerate(SUITES.items()):
        sample_count, counts = test_count // 10, {variant: [] for variant in VARIANTS}
        for size in (1, sample_count):
            project = directory / f"{index}-{size}"
            record_suite(project, size, *suite, feature_count=FEATURE_COUNT // 10)
            (project / "conftest.py").write_text(CONFTEST)
            for variant, command in VARIANTS.items():
                counts[variant].append(count_instructions(project, command))
        bare, gated = (
            first + (second - first) * (test_count - 1) / (sample_count - 1)
            for first, second in counts.values()
        )
        yield (
            f"{name}: {gated / bare:.3f}x of {bare / 1e9:.1f} billion, "
            f"{(gated - bare) / test_count / 1e6:+.2f} million a test"
        )
