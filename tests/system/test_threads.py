"""More threads than this machine may have cores."""

import threading

import loky
import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp.corpus.readers import splitting
from w2v_xp.corpus.readers.token_ids import TokenIndex
from w2v_xp.system.threads import map_in_threads


@pytest.fixture(autouse=True)
def mock_core_count(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 24)


def test_every_core_gets_a_thread_and_items_are_read_by_the_caller():
    barrier, readers = threading.Barrier(24, timeout=20), set()

    def generate_items():
        for number in range(48):
            readers.add(threading.current_thread())
            yield number

    def double_number(number):
        barrier.wait()
        return 2 * number

    assert list(map_in_threads(double_number, generate_items())) == list(range(0, 96, 2))
    assert readers == {threading.current_thread()}


@given(st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=30), min_size=1, max_size=40))
def test_ids_follow_first_appearance_on_any_number_of_threads(lines):
    tokens = [str(token) for line in lines for token in line]
    texts = [" ".join(map(str, line)) for line in lines]
    index = TokenIndex()
    chunks = [splitting.split_text(f"{text} ".encode()) for text in texts]
    ids = np.concatenate([block.ids for block in index.encode_chunks(chunks, workers=None)])
    vocabulary = index.get_vocabulary()
    assert vocabulary.keys == list(dict.fromkeys(tokens))
    assert vocabulary.counts.tolist() == [tokens.count(key) for key in vocabulary.keys]
    assert [vocabulary.keys[i] for i in ids] == tokens
