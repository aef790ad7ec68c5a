"""Started by torchrun, two ranks go through all the cases below and save what each has seen."""

import contextlib
import datetime
import io
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import nsc
from nsc.errors import TrainingError
from nsc.modules import HONU
from tests.training.problems import (
    BITS,
    LOSSES,
    NUMBERS,
    WORDS,
    X,
    dataset,
    fit,
    network,
    several_heads,
    tasks,
    with_gaps,
)

UNEVEN = [slice(0, 34), slice(34, 48)]
BY_WORD = [WORDS != "apple", WORDS != "pear"]


def two_rules():
    """Only the even rows have `extra`, so that a shard can miss its rule."""
    template = nsc.Template.parse("y(X) :- $w={1,3} x(X). y(X) :- $v={1} extra(X).")
    return nsc.compile(template, dtype=torch.float64, seed=0)


def with_extra(rows):
    data, ids = dataset(NUMBERS, rows=rows), np.arange(48)[rows]
    even = ids[ids % 2 == 0]
    return (
        data.add_facts("extra", {"id": even, "v": X[even, 0]}, terms="id", values="v")
        if len(even)
        else data
    )


def uneven(rank, folder):
    model, data = network(seed=rank), dataset(BITS, rows=UNEVEN[rank])
    options = {"batch_size": 8, "shuffle": False, "lr": 0.05, "metrics": ["accuracy", "auc"]}
    with contextlib.redirect_stderr(shown := io.StringIO()):
        wrapped = DistributedDataParallel(model)
        history = nsc.fit(wrapped, data, data, loss="bce", epochs=2, **options)
    scores = nsc.evaluate(wrapped, data, "auc", loss="bce")
    return model.state_dict(), dict(history), shown.getvalue(), scores


def empty(rank, folder):
    model, data = network(seed=rank), dataset(NUMBERS) if rank else nsc.Dataset()
    history = fit(model, data, data, loss="mse", epochs=3, metrics="rmse", clip=0.1)
    return model.state_dict(), dict(history)


def words(rank, folder):
    model = network(3)
    ground = model.ground(dataset(WORDS, rows=BY_WORD[rank]))
    model(ground)
    fit(model, ground, loss="cross_entropy", epochs=3, lr=0.05)
    return model.state_dict(), model.classes, next(ground.batches(48)).targets, ground.whole.targets


def own_loop(rank, folder):
    model = two_rules()
    ground, wrapped = model.ground(with_extra(slice(rank, None, 2))), DistributedDataParallel(model)
    optimizer = torch.optim.Adam(wrapped.parameters(), 0.05)
    for batch in ground.batches(8):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(wrapped(batch), batch.targets).backward()
        optimizer.step()
    return model.state_dict()


def missed_rule(rank, folder):
    model = two_rules()
    data = with_extra(slice(rank, None, 2))
    fit(
        DistributedDataParallel(model),
        data,
        loss="mse",
        epochs=1,
        batch_size=8,
        shuffle=False,
        lr=0.05,
    )
    return model.state_dict()


def resumed(rank, folder):
    run = partial(fit, train=dataset(NUMBERS, rows=UNEVEN[rank]), loss="mse", batch_size=8, seed=0)
    expected = run(network(dropout=0.3), epochs=4)
    run(network(dropout=0.3), epochs=2, checkpoint=folder / "run")
    return dict(expected), dict(run(network(dropout=0.3), epochs=4, checkpoint=folder / "run"))


def fault(rank, folder):
    model = nsc.compile(nsc.Template.parse("y(X) :- 1.0 x(X). [transformation=sqrt]"))
    try:
        fit(model, dataset([1.0], x=[-1.0 if rank else 1.0]), loss="mse", epochs=1)
    except TrainingError as error:
        return str(error)
    return None


def least_squares(rank, folder):
    model = nsc.compile(nsc.Template(HONU(3, 1, "y", "x")), dtype=torch.float64)
    nsc.fit_least_squares(model, dataset(NUMBERS, rows=UNEVEN[rank]))
    return next(model.parameters()).detach()


def alone(rank, folder):
    options = {"loss": "mse", "epochs": 2, "distributed": False}
    return list(fit(network(), dataset(NUMBERS), **options)) if rank else None


def with_heads(rows, **options):
    model = several_heads()
    ground = model.ground(tasks(place=with_gaps(X[:, :2])))[rows]
    options |= {"loss_weights": {"plan": 2}, "metrics": {"churn": "auc", "place": "r2"}}
    history = fit(model, ground, ground, loss=LOSSES, lr=0.05, **options)
    return model.state_dict(), dict(history)


def heads(rank, folder):
    """The first rank has none of the last predicate, and the second none of the first."""
    callback = (lambda history: len(history) == 3 and history.stop()) if rank else None
    return with_heads(slice(70, None) if rank else slice(70), epochs=9, callback=callback)


CASES = (uneven, empty, words, own_loop, missed_rule, resumed, fault, least_squares, alone, heads)


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    rank, folder = dist.get_rank(), Path(sys.argv[1])
    torch.save({case.__name__: case(rank, folder) for case in CASES}, folder / f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()
