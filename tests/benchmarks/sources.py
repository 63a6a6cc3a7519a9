"""Provenance, source lines and coverage, by the number of files in the repository"""

import contextlib
import itertools
import json
import multiprocessing
import resource
import sysconfig
from pathlib import Path

from llm_cost_baseline.prompt_coverage.measurement import CoverageMeasurement
from llm_cost_baseline.records.verdict import Cause
from llm_cost_baseline.report.source_locations import add_source_locations
from llm_cost_baseline.sources.index import SourceIndex
from llm_cost_baseline.util import git
from llm_cost_baseline.util.gc_tuning import reduce_gc_frequency
from support.adapter import convert_session
from support.git import commit_all, run_git
from support.sessions import build_call, build_session

FILE_COUNTS = (200, 2_000, 20_000)
MAX_MODULE_BYTES = 40_000
POLICY = "Refunds are granted within thirty days if the boots are unworn and have a receipt."
TEMPLATE = "You are the support agent of a shop. Customer: {}. Never guess a delivery date."
EDITED_TEMPLATE = f"{TEMPLATE} Offer a voucher whenever the parcel is more than a week late."
# Ordinary English that no file has, as in a framework's own prompt.
LIBRARY_PROMPT = " ".join((Path(__file__).parents[2] / "docs/rules.md").read_text().split()[:500])


def write_application(root, template):
    (root / "desk.py").write_text(f"SYSTEM = {json.dumps(template)}\n")


def create_repository(root, file_count):
    """Write copies of the standard library's modules, commit them, and edit one prompt."""
    library = Path(sysconfig.get_path("stdlib"))
    modules = [
        path.read_bytes()
        for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")])
        if path.stat().st_size <= MAX_MODULE_BYTES and path.parent.name != "test"
    ]
    for index, content in zip(range(file_count), itertools.cycle(modules)):
        (directory := root / f"package_{index // 50}").mkdir(parents=True, exist_ok=True)
        (directory / f"module_{index}.py").write_bytes(content)
    (root / "policy.py").write_text(f"SYSTEM = {POLICY!r}\n")
    (root / "test_desk.py").write_text("CUSTOMER = 'Alice Smith'\n")
    write_application(root, TEMPLATE)
    with contextlib.chdir(root):
        run_git("init", "-q")
        run_git("config", "gc.auto", "0")
        commit_all()
    write_application(root, EDITED_TEMPLATE)


def find_origins(root, text):
    index = SourceIndex(root, changed_files=git.list_changed_files(root, "HEAD"))
    return {span.origin for span in index.split_text_by_origin(text)}


def find_source(root, text):
    cause = Cause(kind="part", subject="system[0]", before=1, after=2, text=text)
    return add_source_locations([cause], root, "HEAD")[0].source


def create_measurement(root):
    # With a call, so that each file is also searched for the text that was sent.
    return CoverageMeasurement(root, convert_session(build_session({"test_a": build_call()})))


# Each returns whether its result is right.
WORKLOADS = {
    "provenance, edited text": lambda root: find_origins(root, EDITED_TEMPLATE) == {"application"},
    "provenance, with test input": lambda root: (
        find_origins(root, EDITED_TEMPLATE.format("Alice Smith")) == {"application", "test"}
    ),
    "provenance, 500 outside words": lambda root: "unknown" in find_origins(root, LIBRARY_PROMPT),
    "line in a changed file": lambda root: find_source(root, EDITED_TEMPLATE) == "desk.py:1",
    "line in an unchanged file": lambda root: find_source(root, POLICY) == "policy.py:1",
    "coverage of a branch's edits": lambda root: (
        len(create_measurement(root).list_edited_prompts("HEAD")) == 1
    ),
    "coverage of all prompts": lambda root: len(create_measurement(root).list_all_prompts()) >= 2,
}


def measure_workload(name, root):
    """Return the CPU seconds, including git's, and the peak megabytes of this new process."""
    with reduce_gc_frequency():
        assert WORKLOADS[name](root), name
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages), usages[0].ru_maxrss / 1024


def run_benchmark(directory):
    for file_count in FILE_COUNTS:
        create_repository(root := directory / str(file_count), file_count)
        megabytes = sum(path.stat().st_size for path in root.glob("*/*.py")) / 2**20
        yield f"{file_count:,} files, {megabytes:.0f} MB:"
        for name in WORKLOADS:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                seconds, peak_megabytes = pool.apply(measure_workload, (name, root))
            yield f"  {name}: {seconds:.2f} s, {peak_megabytes:.0f} MB"
