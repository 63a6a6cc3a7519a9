"""Digests of text. Baselines store them, so a change needs a new baseline format."""

import hashlib
import string
import zlib

PUNCTUATION = string.punctuation.encode()
_PUNCTUATION_TO_SPACE = bytes.maketrans(PUNCTUATION, b" " * len(PUNCTUATION))


def compute_short_digest(text: str | bytes) -> str:
    return hashlib.sha256(encode_utf8(text) if isinstance(text, str) else text).hexdigest()[:8]


def encode_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def compute_part_digests(label: str, text: str, *, is_instruction: bool) -> tuple[str, str]:
    """Return a 12-digit digest of `label` and `text`, and a digest of the words in order.

    If `is_instruction` is true, the last four of the 12 digits do not depend on the order of the
    words. Otherwise the second digest is empty.
    """
    data = encode_utf8(text)
    digest = hashlib.sha256(encode_utf8(label) + data).hexdigest()
    if not is_instruction:
        return digest[:12], ""
    words = data.translate(_PUNCTUATION_TO_SPACE).split()
    word_set, word_order = sum(map(zlib.crc32, words)), zlib.crc32(b" ".join(words))
    return f"{digest[:8]}{word_set & 0xFFFF:04x}", f"{word_order & 0xFFFF:04x}"
