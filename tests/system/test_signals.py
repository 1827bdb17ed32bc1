import signal

import pytest

from w2v_xp.system.signals import HANGUP_SIGNALS, TERMINATION_SIGNALS, defer_signals


@pytest.fixture
def received():
    numbers = []
    handlers = {
        n: signal.signal(n, lambda number, _: numbers.append(number)) for n in TERMINATION_SIGNALS
    }
    yield numbers
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", TERMINATION_SIGNALS)
def test_signal_is_deferred_until_the_block_ends(received, number):
    with defer_signals() as deferred:
        signal.raise_signal(number)
        assert (deferred, received) == ([number], [])
    assert received == [number]


@pytest.mark.parametrize("number", TERMINATION_SIGNALS)
def test_second_signal_is_delivered_unless_it_is_sighup(received, number):
    with defer_signals():
        signal.raise_signal(number)
        signal.raise_signal(number)
        assert received == ([] if number in HANGUP_SIGNALS else [number])
