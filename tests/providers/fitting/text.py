"""The fit of the weights of plain text to a tiktoken vocabulary."""

import base64
import re

from fitting.weights import fit_weights, load_weights, predict_tokens, save_weights
from llm_cost_baseline.requests import sizes

# tiktoken splits text with a regular expression before it merges bytes, and each piece is at least
# one token. The terms that start a piece are not fitted, or they would absorb other terms' errors.
PRETOKEN_WEIGHTS = {"word": 1, "capitalised word": 1, "symbols": 1, "spaced symbols": 1}
PRETOKEN_WEIGHTS |= {"number": 1, "spaced number": 2, "line": 1, "indent": 1, "sign": 1}
TEXT_PRIORS = {
    "joined word": 1,
    "hump": 1,
    "small after digit": 1,
    "capital after digit": 2,
    "16 letters": 3,
}
TEXT_PRIORS |= dict.fromkeys(("12 letters", "rare letter", "vowel ending"), 0.6)
# About the length of an edit to a prompt. It ends between words where possible.
TEXT_PIECE = re.compile(r".{200,260}(?<!\s)(?=\s)|.{1,260}", re.DOTALL)


def run_text(options):
    import tiktoken
    from tiktoken_ext import openai_public

    # tiktoken would download the vocabulary.
    lines = (line.split() for line in options.vocabulary.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    openai_public.load_tiktoken_bpe = lambda *_, **__: ranks
    encoding = tiktoken.Encoding(**openai_public.ENCODING_CONSTRUCTORS[f"{options.name}_base"]())
    texts = {path.name: path.read_text() for path in options.files}
    rows = []
    for text in texts.values():
        pieces = TEXT_PIECE.findall(text)
        for piece in pieces:
            tokens = len(encoding.encode_ordinary(piece))
            rows.append((sizes.count_text_terms(piece), tokens, 300 / tokens / len(pieces)))
    # A script that the files do not contain keeps its stored weight.
    stored_weights = load_weights(options.name)
    prior = dict.fromkeys(sizes.TEXT_TERMS, 0.2) | TEXT_PRIORS
    prior |= {term: stored_weights[term] for term in sizes.SCRIPT_TERMS}
    spread = {term: 0.3 * weight + 0.15 for term, weight in prior.items()} | {"16 letters": 0.1}
    spread = {term: value for term, value in spread.items() if term not in PRETOKEN_WEIGHTS}
    weights = fit_weights(rows, prior | PRETOKEN_WEIGHTS, spread)
    for name, text in texts.items():
        error = (
            predict_tokens(sizes.count_text_terms(text), weights)
            / len(encoding.encode_ordinary(text))
            - 1
        )
        print(f"{name:24}{error:+7.1%}")
    if options.write:
        save_weights({options.name: weights})
