"""An event arrives, and its key is asked for. The keys take turns, so histories grow slowly."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import nsc
from benchmarks.contest import OURS, Contest, Side
from benchmarks.workloads.sequences import gru_places
from benchmarks.workloads.synthetic import normal
from examples import assistments
from nsc import R, V
from nsc.modules import GRU

INPUTS, HIDDEN, FRIENDS = 8, 32, 2
Server = Callable[[int, Any], float]  # takes the event of a key, and gives the answer


class _Stream(Side):
    def __init__(self, start: Callable[[], Server], keys: int, events: Any) -> None:
        self.serve = start()
        self.arrivals: Iterator[tuple[int, Any]] = zip(
            *map(itertools.cycle, [range(keys), events]), strict=True
        )

    def run(self) -> float:
        return self.serve(*next(self.arrivals))

    def values(self) -> dict[str, Any]:
        return {"the answers": [self.run() for _ in range(8)]}


def linked(count: int, steps: int) -> Contest:
    stream = partial(_Stream, keys=count, events=normal(997, INPUTS, seed=1))
    return {
        OURS: partial(stream, partial(_predictor, count, steps)),
        "torch.nn.GRU": partial(stream, partial(_by_hand, count, steps)),
    }


def larger(count: int, steps: int, factor: int) -> Contest:
    """The answers agree, since the larger's first customers end alike and a GRU forgets."""
    stream = partial(_Stream, keys=count, events=normal(997, INPUTS, seed=1))
    return {
        OURS: partial(stream, partial(_predictor, count, steps, factor)),
        "nsc at the smaller size": partial(stream, partial(_predictor, count, steps)),
    }


def _linked_model() -> nsc.Model:
    template = nsc.Template(GRU(INPUTS, HIDDEN, "h", "x", bias=True, final="last"))
    template += R.y(V.X) <= R.last(V.X)[1, HIDDEN]
    template += R.y(V.X) <= (R.last(V.Y)[1, HIDDEN], R._link(V.X, V.Y))
    return nsc.compile(template, initializer=nsc.init.Uniform(scale=0.3), seed=0)


def _friends(count: int) -> np.ndarray:
    return (np.arange(count)[:, None] + 1 + np.arange(FRIENDS)) % count


def _predictor(count: int, steps: int, factor: int = 1) -> Server:
    """The first `count` customers get `factor` times the history, and the others ten events."""
    ids, others = np.arange(count), np.arange(count, count * factor)
    keys = np.concatenate([ids.repeat(steps * (factor - 1)), others.repeat(10), ids.repeat(steps)])
    values = np.vstack([normal(len(keys) - count * steps, INPUTS), normal(count * steps, INPUTS)])
    friends = np.vstack([_friends(count), count + _friends(len(others))])
    links = {"id": np.arange(count * factor).repeat(FRIENDS), "other": friends.ravel()}
    data = nsc.Dataset().add_facts("link", links, terms=["id", "other"])
    data.add_sequence("x", {"id": keys, "v": values}, key="id", values="v")
    predictor = nsc.Predictor(_linked_model(), data)

    def serve(key: int, event: np.ndarray) -> float:
        predictor.append("x", {"id": [key], "v": event[None]})
        return predictor.predict("y", {"id": [key]}).tolist()[0]

    return serve


def _by_hand(count: int, steps: int) -> Server:
    *cell, own, other = _linked_model().weights.values()
    gru, friends = _torch_gru(cell), _friends(count).tolist()
    histories = list(torch.from_numpy(normal(count * steps, INPUTS)).split(steps))

    @torch.inference_mode()
    def serve(key: int, event: np.ndarray) -> float:
        histories[key] = torch.cat([histories[key], torch.from_numpy(event)[None]])
        read = [histories[each] for each in (key, *friends[key])]
        states, _ = gru(nn.utils.rnn.pad_sequence(read))
        last = states[[len(each) - 1 for each in read], range(len(read))]
        return float(own @ last[0] + other @ last[1:].mean(0))

    return serve


def _torch_gru(weights: Sequence[Tensor]) -> nn.GRU:
    """From those of nsc's GRU with biases."""
    gru = nn.GRU(*weights[0].shape[::-1]).requires_grad_(False)
    gru.bias_hh_l0.zero_()
    for (tensor, rows), weight in zip(gru_places(*gru.parameters()), weights, strict=True):
        tensor[rows] = weight.detach()
    return gru


def student(count: int, steps: int, questions: int, skills: int) -> Contest:
    """An event is a question, its answer, and the question that is to come."""
    rng, size = np.random.default_rng(0), count * steps
    tests = {"question": np.arange(2 * questions) // 2, "skill": np.arange(2 * questions) % skills}
    answers = {"run": np.arange(size) // steps, "time": np.arange(size) % steps}
    answers |= {
        "question": rng.integers(questions, size=size),
        "answer": rng.integers(2, size=size),
    }
    template = assistments.rules([*map(str, range(questions))], [*map(str, range(skills))])
    events = rng.integers([questions, 2, questions], size=(997, 3)).tolist()

    def model() -> nsc.Model:
        made = nsc.compile(template)
        for number, weight in enumerate(made.parameters()):
            weight.data = torch.from_numpy(0.1 * normal(*weight.shape, seed=number))
        return made

    def ours() -> Server:
        data = nsc.Dataset().add_facts("tests", tests, terms=["question", "skill"])
        data.add_sequence(
            "event", answers, key="run", time="time", categories=["question", "answer"]
        )
        predictor, clock = nsc.Predictor(model(), data), itertools.count(steps)

        def serve(run: int, event: list[int]) -> float:
            row = {"run": [run], "time": [next(clock)], "question": event[:1], "answer": event[1:2]}
            predictor.append("event", row)
            return predictor.predict("right", {"run": [run], "question": event[2:]}).tolist()[0]

        return serve

    def theirs() -> Server:
        outcome, demand, skill_ease, ease, *cell = model().parameters()
        gru, skills_of = _torch_gru(cell), torch.from_numpy(tests["skill"]).view(questions, 2)
        rows = np.stack([answers["question"], answers["answer"]], axis=1)
        histories = list(torch.from_numpy(rows).split(steps))

        @torch.inference_mode()
        def serve(run: int, event: list[int]) -> float:
            histories[run] = past = torch.cat([histories[run], torch.tensor([event[:2]])])
            _, state = gru(outcome[2 * skills_of[past[:, 0]] + past[:, 1:]].mean(1))
            tested = skills_of[event[2]]
            return float((demand[tested] @ state[0] + skill_ease[tested]).mean() + ease[event[2]])

        return serve

    stream = partial(_Stream, keys=count, events=events)
    return {OURS: partial(stream, ours), "torch.nn.GRU": partial(stream, theirs)}
