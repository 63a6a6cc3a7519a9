"""The search for the longest prefix of each request that another test sends too."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.cache.occurrence import Occurrence
from llm_cost_baseline.cache.prefix_trie import PrefixTrie
from llm_cost_baseline.records.request import Chunk, SharedPrefix

# The owner of a trie node that several tests send.
_SEVERAL_TESTS = ""


class CommonPrefix(NamedTuple):
    """Some whole parts, and the start of the next one."""

    # The trie's nodes for the request, by position.
    nodes: Sequence[int]
    part_count: int
    partial: SharedPrefix | None = None

    @property
    def last_node(self) -> int:
        return self.nodes[self.part_count]

    @property
    def partial_token_count(self) -> int:
        return self.partial.token_count if self.partial else 0


def find_common_prefixes(occurrences: Sequence[Occurrence]) -> list[CommonPrefix]:
    """Return each occurrence's longest prefix in common with another test."""
    trie, owners = PrefixTrie(), dict[Hashable, str]()

    def record_owner(key: Hashable, node_id: str) -> None:
        if owners.setdefault(key, node_id) != node_id:
            owners[key] = _SEVERAL_TESTS

    paths = [trie.insert(None, _iter_trie_keys(occurrence)) for occurrence in occurrences]
    continued_nodes = set()
    for occurrence, nodes in zip(occurrences, paths, strict=True):
        for node in nodes:
            record_owner(node, occurrence.node_id)
        record_owner((occurrence.feature, nodes[-1]), occurrence.node_id)
        continued_nodes.update(nodes[:-1])
    prefixes = []
    for occurrence, nodes in zip(occurrences, paths, strict=True):
        count = [owners[node] for node in nodes[1:]].count(_SEVERAL_TESTS)
        # Features share documents and examples, but a final message only by coincidence.
        is_final = occurrence.request.messages and nodes[-1] not in continued_nodes
        if is_final and owners[occurrence.feature, nodes[-1]] != _SEVERAL_TESTS:
            count = min(count, len(nodes) - 2)
        prefixes.append(CommonPrefix(nodes, count))
    last_nodes = {prefix.last_node for prefix in prefixes}
    children = {
        nodes[index + 1]: (parent, _get_chunks(occurrence, index))
        for occurrence, nodes in zip(occurrences, paths, strict=True)
        for index, parent in enumerate(nodes[:-1])
        if parent in last_nodes
    }
    for child, (parent, chunks) in children.items():
        for chunk in chunks:
            record_owner((parent, chunk.checksum), owners[child])
    for index, (path, count, _) in enumerate(prefixes):
        chunks = _get_chunks(occurrences[index], count) if count < len(path) - 1 else ()
        common = [c for c in chunks if owners.get((path[count], c.checksum)) == _SEVERAL_TESTS]
        if common:
            # A checksum that includes a masked value would change in every session.
            stable = next((chunk for chunk in common if chunk.value_kind), common[-1])
            partial = SharedPrefix(stable.checksum, common[-1].token_count)
            prefixes[index] = CommonPrefix(path, count, partial)
    return prefixes


def _iter_trie_keys(occurrence: Occurrence) -> Iterator[Hashable]:
    """Yield a key for each part. A baseline stores no values, so it matches no message with one."""
    request, metadata = occurrence.request, occurrence.part_metadata
    yield from (part.digest for part in request.instructions)
    for index, part in enumerate(request.messages, len(request.instructions)):
        if part.volatility:
            yield occurrence.node_id
        elif metadata and metadata[index].has_volatile_values:
            yield part.digest, metadata[index].checksum
        else:
            yield part.digest


def _get_chunks(occurrence: Occurrence, index: int) -> Sequence[Chunk]:
    """Return the chunks of a part. A baseline stores only the one at its sharing boundary."""
    if occurrence.call:
        return occurrence.part_metadata[index].chunks
    prefix = occurrence.request.parts[index].common_prefix
    return [Chunk(prefix.checksum, prefix.token_count)] if prefix else ()
