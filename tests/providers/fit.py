"""Fit the weights of requests/sizes.json, and the noise of output, to billed usage.

    fit.py sizes PAIRS... [--cassettes DIRECTORY] [--write]
    fit.py noise PAIRS
    fit.py text NAME VOCABULARY FILE... [--write]

PAIRS is gzipped JSON Lines. Each line is a call that a project recorded twice: its `repo`,
`new_commit` and `kind` of change ("unchanged" for none); under `old` and `new`, the `url`,
`request`, `headers` and `response`; and the billed `old_input`, `new_input`, `old_output` and
`new_output`. DIRECTORY has a cassette directory for each repository, named OWNER-NAME.
Without --write, `sizes` reports its errors on each repository when it is held out of the fit.

`text` fits the weights of text to a tiktoken vocabulary, o200k or cl100k, on any text files. Each
file has the same importance. The stored o200k weights come from 80 files of English prompts,
manuals and Python code, 13 of Latin-script gettext translations, and six of JSON, CSV, base64 and
hex. The stored cl100k weights predate that corpus. They give long words more tokens, as Claude's
bills do. `sizes` starts from both, since real prompts are short and nearly all English.
Needs numpy and scipy, and tiktoken for `text`.
"""

import argparse
from pathlib import Path

from fitting.billed_calls import BilledPair, iter_cassette_calls, parse_call_pair, read_pairs
from fitting.families import fit_sizes
from fitting.held_out import report_held_out_errors
from fitting.noise import run_noise
from fitting.text import run_text
from fitting.weights import load_weights, save_weights


def run_sizes(options):
    records = [pair for path in options.pairs for pair in read_pairs(path)]
    call_pairs = [parse_call_pair(pair) for pair in records]
    pairs = [
        BilledPair(*call_pair, pair["kind"])
        for call_pair, pair in zip(call_pairs, records, strict=True)
        if all(call_pair) and pair["kind"] != "unchanged"
    ]
    cassette_calls = (
        list(filter(None, iter_cassette_calls(options.cassettes))) if options.cassettes else []
    )
    calls = [call for call_pair in call_pairs for call in call_pair if call] + cassette_calls
    priors = load_weights("o200k"), load_weights("cl100k")
    if options.write:
        save_weights(fit_sizes(calls, pairs, *priors))
    else:
        report_held_out_errors(calls, pairs, cassette_calls, priors)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    fit, noise, text = (commands.add_parser(name) for name in ("sizes", "noise", "text"))
    fit.add_argument("pairs", type=Path, nargs="+")
    fit.add_argument("--cassettes", type=Path)
    noise.add_argument("pairs", type=Path)
    text.add_argument("name", choices=("o200k", "cl100k"))
    text.add_argument("vocabulary", type=Path)
    text.add_argument("files", type=Path, nargs="+")
    for command in (fit, text):
        command.add_argument("--write", action="store_true", help="save to sizes.json")
    for command, run in ((fit, run_sizes), (noise, run_noise), (text, run_text)):
        command.set_defaults(run=run)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
