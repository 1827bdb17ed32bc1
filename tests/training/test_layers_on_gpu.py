"""What one step through the layers costs a GPU in synchronizations and kernel launches."""

import sys

import numpy as np
import pytest

from w2v_xp import CBOW, SGD, Adam, SkipGram, read_corpus
from w2v_xp.config import Options
from w2v_xp.training.backends.selection import select_backend

STEPS = pytest.mark.parametrize(
    ("model_class", "optimizer", "hs", "max_launches"),
    [
        (SkipGram, SGD, False, 80),
        (CBOW, SGD, False, 105),
        (SkipGram, Adam, False, 85),
        (CBOW, Adam, False, 110),
        (SkipGram, SGD, True, 125),
        (CBOW, SGD, True, 155),
    ],
)


def prepare_step(device, model_class, optimizer, hs, batch_size):
    """A function that takes one step on a batch that is already on `device`."""
    if not device.is_gpu:
        pytest.skip("needs CuPy: pass --backend cupy")
    corpus = read_corpus(np.random.default_rng(0).integers(50, size=(60, 20)))
    model = model_class(50, 8, 3, counts=corpus.vocabulary.counts, hs=hs, device=device)
    options = Options(window=3, sample=0, batch_size=batch_size)
    with select_backend(model, optimizer(), corpus, options) as backend:
        batch = backend.sample_batches([0], 0, backend.length)[0]
    backend.train_batch(*batch)  # allocates the optimizer's state
    return lambda: backend.train_batch(*batch)


@STEPS
@pytest.mark.filterwarnings("ignore:.*allow_synchronize:UserWarning")
def test_a_step_does_not_synchronize(device, model_class, optimizer, hs, max_launches):
    take_step = prepare_step(device, model_class, optimizer, hs, 256)
    import cupyx

    with cupyx.allow_synchronize(False):
        loss = take_step()
        with pytest.raises(cupyx.DeviceSynchronized):
            float(loss)
    assert float(loss) > 0


@STEPS
def test_launches_do_not_grow_with_the_batch(device, model_class, optimizer, hs, max_launches):
    if not (simulator := sys.modules.get("gpu_offline.mock_cuda")):
        pytest.skip("needs the mock GPUs: run nox -s mock-gpus")
    counts = []
    for batch_size in 128, 1024:
        take_step = prepare_step(device, model_class, optimizer, hs, batch_size)
        simulator.recording.launches.clear()
        take_step()
        counts.append(len(simulator.recording.launches))
    assert 0 < counts[1] <= counts[0] <= max_launches
