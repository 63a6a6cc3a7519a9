import os

import anthropic
import pytest

import llm_cost_baseline.vcr

# The tests reach no real host, and read no key, unless you name a host to record from.
BASE_URL = os.environ.get("SUPPORT_DESK_BASE_URL")
OFFLINE = {"base_url": "http://127.0.0.1:9", "api_key": "dummy"}


@pytest.fixture(scope="session")
def vcr_config(record_mode):
    if record_mode != "none" and not BASE_URL:
        pytest.exit("Recording needs SUPPORT_DESK_BASE_URL. See the example's README.md.", 4)
    # A cassette replays wherever it was recorded.
    return llm_cost_baseline.vcr.vcr_config() | {"match_on": ["method", "path"]}


@pytest.fixture
def client():
    with anthropic.Anthropic(**({"base_url": BASE_URL} if BASE_URL else OFFLINE)) as client:
        yield client
