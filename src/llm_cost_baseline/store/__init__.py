"""Reading and writing of the baseline and the run file, in every released format.

A change to digests or the layout, other than a new optional item, needs a new format number and a
migration, because released baselines must keep their verdicts.
tests/store holds frozen files of each format.

The items that may follow a part's size and digest in a baseline:

- `word order X`: a digest of an instruction's words in order, which identifies a reordering.
- `N tokens shared`, `all tokens shared`: every run sends its first N tokens. By default all of a
  tool or system block is shared, and none of a message.
- `common prefix X of N tokens`: another test's request is equal up to this part's first N tokens.
- `varies by`: why the shared prefix ends: `clock`, `frozen` (a frozen clock), `id`, `path`,
  `order`, `text` or `input` (test input or a generated value).
- `new value per call`, `per test` or `per process`; `constant`: the lifetime of its masked value.
- `from`: where the project has its text: `application`, `tests`, `generated` or `unknown`.
- `asks for length +N`, `-N`, `unknown`: requests for longer responses, less those for shorter ones.
- `asks for N words`: the longest length of response that it states, converted to words.
- `size unknown`: it refers to content that the request does not hold, such as a linked file.

The keys of a request that docs/file-formats.md omits:

- `provider`, `tier`, `batch`, `region`, `speed`: what selects the rates, unless it is standard.
- `caching`: `automatic` or `none`. It is omitted where the provider caches at markers.
- `last_message_cache_marker`: the TTL of the marker on each call's last message.
- `from_format_2`: the request lacks some settings until its tests are updated.

The keys of a call that it omits:

- `cache_markers`: the TTL of each other marker, by message number.
- `distinct_values`: parts that differ from an earlier call only in a masked value. `{2: 1}` means
  that the second part has another value than the first one sent, which is number 0.
- `repeated_tokens`: the leading tokens of the first new part that an earlier call also sent.
- `billed_as`, `also_billed`: the billed pricing key where it differs, and further line items.
- `recorded_input_tokens`: the billed input of the recording that an `estimated` call differs from.
- `mocked`: the counts come from a mock's response.
- `pending`: no counts although no mock answered, as for a submitted batch.
- `unmetered`, `refused`: the call lacked full usage; a cassette refused it.
- `share_of_samples`: the fraction of the test's samples that made this call.
- `request_summary`: the settings and cache counts of a format 1 call, until its test is updated.

A test with `fixture`, `samples` or `spread` lists its calls under `calls`. `spread` has each
category's `standard_deviation` and `degrees_of_freedom`, and `deviation_per_call` where the number
of calls varies.

Private interfaces in use: PyYAML's `yaml._yaml.yaml`.
"""
