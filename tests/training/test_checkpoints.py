import os
from functools import partial

import pytest
import torch
from torch.optim import lr_scheduler

import nsc
from nsc.errors import ModelFileError, TrainingError
from tests.training.problems import BITS, NUMBERS, X, assert_same_weights, dataset, fit, network


class Killed(BaseException):
    pass


def run(model=None, *, steps=None, targets=NUMBERS, x=X, **options):
    """With `steps`, the run dies in the middle of an epoch, after that many losses."""
    calls = iter(range(steps or 10**9))

    def loss(values, targets):
        if next(calls, None) is None:
            raise Killed
        return torch.nn.functional.mse_loss(values, targets)

    model = model or network(dropout=0.3)
    train, valid = model.ground(dataset(targets, x)).split(0.75, seed=0)
    usual = {"loss": loss, "epochs": 8, "batch_size": 12, "lr": 0.2, "seed": 1, "metrics": "rmse"}
    return model, fit(model, train, valid, **usual | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"checkpoint_every": 2},
        {"patience": 4, "epochs": 40},
        {"scheduler": partial(lr_scheduler.MultiStepLR, milestones=[2, 5, 5])},
        {"scheduler": partial(lr_scheduler.ReduceLROnPlateau, patience=1)},
        {"scheduler": partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=24)},
        {"scheduler": partial(lr_scheduler.LambdaLR, lr_lambda=lambda epoch: 0.9**epoch)},
        {"optimizer": partial(torch.optim.SGD, lr=0.02, momentum=0.9), "clip": 1.0},
        {"optimizer": partial(torch.optim.LBFGS, lr=0.1, max_iter=2), "epochs": 4},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_killed_run_resumes_to_the_same_result(tmp_path, options):
    expected, history = run(**options)
    options = options | {"checkpoint": tmp_path / "run.safetensors"}
    with pytest.raises(Killed):
        run(steps=14, **options)
    for _ in range(2):  # the second finds the run finished
        model, resumed = run(network(dropout=0.3, seed=5), **options)
        assert resumed == history
        assert_same_weights(model, expected, exactly=True)
    assert os.listdir(tmp_path) == ["run.safetensors"]


def test_a_run_that_its_callback_stopped_goes_on_only_without_one(tmp_path):
    options = {"checkpoint": tmp_path / "run", "checkpoint_every": 5, "patience": 8}
    expected, history = run(callback=lambda h: len(h) == 3 and h.stop(), **options)
    model, again = run(network(dropout=0.3, seed=5), callback=pytest.fail, **options)
    assert again == history and len(history) == 3
    assert_same_weights(model, expected, exactly=True)
    assert run(**options)[1] == run(patience=8)[1]


def test_a_run_without_a_seed_keeps_the_one_it_drew_and_can_be_extended(tmp_path):
    torch.manual_seed(0)
    expected = run(seed=None)[1]
    torch.manual_seed(0)
    run(seed=None, epochs=3, checkpoint=tmp_path / "run")
    epochs = []
    history = run(seed=None, checkpoint=tmp_path / "run", callback=lambda h: epochs.append(len(h)))
    assert history[1] == expected and epochs == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": network(dropout=0.1)}, "another template"),
        ({"targets": BITS}, "another dataset"),
        ({"x": 2 * X}, "another dataset"),
        ({"lr": 0.1}, r"another lr \(0.2, not 0.1\)"),
        ({"batch_size": 6}, "another batching"),
        ({"epochs": 1}, "has 2 epochs"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change, message):
    run(checkpoint=(path := tmp_path / "run"), epochs=2)
    before = path.read_bytes()
    with pytest.raises(TrainingError, match=message):
        run(checkpoint=path, **change)
    assert path.read_bytes() == before


def test_another_file_is_never_taken_for_a_checkpoint(tmp_path):
    network().save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="no nsc checkpoint"):
        run(checkpoint=tmp_path / "model")
    run(checkpoint=tmp_path / "run", epochs=1)
    with pytest.raises(ModelFileError, match="its format is 'nsc checkpoint'"):
        nsc.load(tmp_path / "run")


def test_a_path_that_cannot_be_written_fails_before_training(tmp_path):
    model = network()
    with pytest.raises(ModelFileError, match="cannot write"):
        run(model, checkpoint=tmp_path / "absent" / "run")
    assert_same_weights(model, network(), exactly=True)
