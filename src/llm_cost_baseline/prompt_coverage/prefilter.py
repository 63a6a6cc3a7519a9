"""Tests on the bytes of a Python file that show whether it needs parsing, which is slow."""

import re

from llm_cost_baseline.prompt_coverage.wording import is_prompt_name

# A file without any of these, even in a comment, is not searched for evidence of a prompt.
_KEYWORDS = (
    *(b"prompt", b"instruction", b"system", b"tool", b"role", b"messages", b"invoke", b"signature"),
    *(b"persona", b"backstory", b"preamble", b"rubric", b"you are", b"your ", b"the following"),
    *(b"schema", b"parameters", b"contents"),
)
# What may separate two words of a name, or of a text that continues in another literal.
_GAP = rb"""(?:[\W\d_]|f["'])*+"""
# Each rule in `wording` and `python_texts` that finds a prompt needs one of these in lower-case
# code. Separate patterns are faster than one alternation, because each has a literal prefix.
_EVIDENCE_PATTERNS = [
    re.compile(pattern.replace(b" ", _GAP))
    for pattern in (
        # Names.
        *b"prompt instruction persona backstory preamble rubric developer".split(),
        rb"few shot",
        rb"expected output",
        rb"sys(?:tem)? (?:message|msg|text|template|content)",
        rb"system[\d_]*\s*[+:=(\[\"']",
        # Tools.
        rb"tool(?<!itertool)(?<!functool)(?:s|spec|plain|param|node|[^a-z])",
        rb"function(?:s| declaration)",
        rb"signature\s*[,)]",
        rb"schema[\"']",
        rb"parameters[\"']",
        # Chat messages.
        rb"role[\"']",
        rb"user(?:[\"']\s*,|message|:\x20)",
        rb"human",
        rb"assistant",
        rb"messages\s*=",
        rb"contents\s*=",
        rb"invoke\s*\(",
        # Role statements and directives about the response.
        rb"you(?:r| a?re\b)",
        rb",[\s\"'f+\\]*+you\b",
        rb"act as\b",
        *(
            verb + rb" (?:only|with|in|as|exactly)\b"
            for verb in b"respond reply answer return output".split()
        ),
        rb"step by step",
        *(
            verb + rb" (?:the|this)\b"
            for verb in b"summari[sz]e classify translate analy[sz]e rewrite".split()
        ),
    )
]
_TOP_LEVEL_NAME = re.compile(rb"\n(?:async def |def )?(\w+) *[:=(]")
_NON_WORD_TO_SPACE = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_COMMENT_OR_STRING = re.compile(
    rb'''#.*|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"""|"(?:[^"\\\n]++|\\[\s\S])*+"'''
    rb"""|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*+'''|'(?:[^'\\\n]++|\\[\s\S])*+'"""
)
# What follows a string that starts a line inside brackets.
_REST_OF_EXPRESSION = re.compile(
    rb"""(?:\s|#.*)*+(?:[^\w@]|\w*["']|(?:if|else|for|and|or)\b.*[^:\s]\r?\n)"""
)


def may_have_evidence(name: str, content: bytes) -> bool:
    """Return False if nothing in the module `name` with `content` can identify a prompt."""
    if not _has_keyword(name, content):
        return False
    code = _COMMENT_OR_STRING.sub(_remove_documentation, content).lower()
    return is_prompt_name(name) or any(pattern.search(code) for pattern in _EVIDENCE_PATTERNS)


def may_define_reference(name: str, content: bytes, references: set[bytes]) -> bool:
    """Return whether the module `name` may define, or be, one of the names in `references`."""
    if not _has_keyword(name, content):
        return not references.isdisjoint(_TOP_LEVEL_NAME.findall(b"\n" + content))
    return name.rpartition("/")[2].encode() in references or any(
        re.search(rb"%b[\]\"']*\s*[+:=(\[]" % word, content)
        for word in references.intersection(content.translate(_NON_WORD_TO_SPACE).split())
    )


def _has_keyword(name: str, content: bytes) -> bool:
    searched_text = name.encode() + content.lower()
    return any(keyword in searched_text for keyword in _KEYWORDS)


def _remove_documentation(token: re.Match[bytes]) -> bytes:
    """Return b"" if `token` is a comment or a docstring, else its text."""
    text = token[0]
    is_documentation = text.startswith(b"#") or (
        text.startswith((b'"""', b"'''")) and _is_statement(token)
    )
    return b"" if is_documentation else text


def _is_statement(string: re.Match[bytes]) -> bool:
    content, start = string.string, string.start()
    line_start = content.rfind(b"\n", 0, start) + 1
    return (
        content[line_start:start].strip() in (b"", b"r")
        and not content.endswith((b"\\\n", b"\\\r\n"), 0, line_start)
        and not _REST_OF_EXPRESSION.match(content, string.end())
    )
