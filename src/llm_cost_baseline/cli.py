"""The `llm-cost` command."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from llm_cost_baseline.capture.observers import configure_debug_log
from llm_cost_baseline.errors import USAGE_ERROR, InputError
from llm_cost_baseline.util.gc_tuning import reduce_gc_frequency

EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141

COMMANDS = {
    "check": "Check run files against the baseline.",
    "update": "Write the baseline from run files.",
    "diff": "Compare two baselines, each a path or a git revision.",
    "comment": "Post or update the pull request comment.",
    "explain": "Break down the baseline's cost, and rank possible savings.",
    "log": "Show the cost change at each commit that changed the baseline.",
    "price": "Price cassettes, responses, transcripts, traces and usage reports.",
    "compare": "Compare production usage with the baseline.",
    "rates": "Show the rates in use for a model.",
}
# These share commands/gate.py. Each of the others has a module of its name.
_GATE_COMMANDS = ("check", "update", "diff", "comment")


class _VersionAction(argparse.Action):
    """`--version`. Unlike argparse's action, it reads the slow package metadata only if used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("pytest-llm-cost-baseline"))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    command_line = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="llm-cost", description="A pytest plugin that stops LLM cost regressions in CI."
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        # Import only the module of the selected command.
        if command_line[:1] == [name]:
            _add_command_arguments(subparser, name)
    arguments = parser.parse_args(command_line)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters in a feature's name that the console cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    stop_logging = configure_debug_log(lambda: sys.stderr)
    try:
        with reduce_gc_frequency():
            exit_code = int(arguments.run(arguments))
            if argv is None:  # The process exits next, and would scan and free every record first.
                gc.freeze()
        sys.stdout.flush()  # Buffered output can raise BrokenPipeError here.
        return exit_code
    except InputError as error:
        print(f"llm-cost: {error}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    finally:
        stop_logging()


def _add_command_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    if name in _GATE_COMMANDS:
        importlib.import_module("llm_cost_baseline.commands.gate").add_arguments(parser, name)
    else:
        command = importlib.import_module(f"llm_cost_baseline.commands.{name}")
        command.add_arguments(parser)
        parser.set_defaults(run=command.run_command)
