"""A recursive network on the Stanford Sentiment Treebank, with a loss at every node."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, class_loss, draws, members, ours, whole
from nsc.modules import Embedding, Linear

CLASSES = 5
_TOKEN = re.compile(r"\((\d) (?:([^()]+)\))?|\)")


class Forest(NamedTuple):
    """A column per field and a row per node, with the nodes of a tree together."""

    tree: np.ndarray
    label: np.ndarray
    word: np.ndarray  # -1 at a parent
    left: np.ndarray  # -1 at a leaf
    right: np.ndarray
    level: np.ndarray  # 0 at a leaf

    @classmethod
    def read(cls, file: Path, count: int | None) -> Forest:
        nodes: list[tuple[int, ...]] = []
        words: dict[str, int] = {}
        for tree, line in enumerate(file.read_text(encoding="utf-8").split("\n")[:count]):
            labels: list[int] = []  # of the parents that are still open
            done: list[int] = []  # the nodes that await theirs
            for label, word in _TOKEN.findall(line):
                if word:
                    number = words.setdefault(word.lower(), len(words))
                    nodes.append((tree, int(label), number, -1, -1, 0))
                elif label:
                    labels.append(int(label))
                    continue
                else:
                    right, left = done.pop(), done.pop()
                    level = 1 + max(nodes[left][-1], nodes[right][-1])
                    nodes.append((tree, labels.pop(), -1, left, right, level))
                done.append(len(nodes) - 1)
        return cls(*np.array(nodes).T.copy())


def sentiment(file: Path, count: int | None, width: int, batch: int) -> Contest:
    given = Forest.read(file, count), width, batch
    return {**ours(_ours, *given), "torch, by level": partial(_by_level, *given)}


def _ours(forest: Forest, width: int, batch: int) -> Problem:
    template = nsc.Template(Embedding(int(forest.word.max()) + 1, width, "leaf", "word"))
    template += nsc.Template.parse(f"""
        h(P) :- leaf(P).
        h(P) :- {{{width},{width}}} h(L), {{{width},{width}}} h(R), *children(P, L, R), {{{width}}}.
            [transformation=tanh]
    """)
    template += Linear(width, CLASSES, "y", "h", bias=True)
    nodes = {"node": np.arange(len(forest.tree)), **forest._asdict()}
    leaves, parents = (
        {name: column[rows] for name, column in nodes.items()}
        for rows in (forest.level == 0, forest.level > 0)
    )
    data = nsc.Dataset()
    data.add_facts("word", leaves, terms=["node", "word"], sample="tree")
    data.add_facts("children", parents, terms=["node", "left", "right"], sample="tree")
    data.add_queries("y", nodes, terms="node", target="label", sample="tree")
    model = nsc.compile(template)
    return Problem(model, model.ground(data), batch, by="sample", loss="cross_entropy")


def _by_level(forest: Forest, width: int, batch: int) -> Trainer:
    """One product a level, and no tensor of all states until the end, so backward is linear.

    A level's states are sorted by the level of their parents, and each part is handed to it.
    """
    words, cell = nn.Embedding(int(forest.word.max()) + 1, width), nn.Linear(2 * width, width)
    head = nn.Linear(width, CLASSES)
    offsets = np.searchsorted(forest.tree, np.arange(forest.tree[-1] + 2))
    own, inner, depth = np.arange(len(forest.tree)), forest.level > 0, int(forest.level.max()) + 2
    reader = np.full(len(own), depth - 1)  # the parent's level; roots have one past the last
    reader[forest.left[inner]] = reader[forest.right[inner]] = forest.level[inner]
    keys = (forest.level * depth + reader).astype(np.min_scalar_type(depth * depth))
    to_children = np.stack([forest.left - own, forest.right - own], axis=1)

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for trees in draws(len(offsets) - 1, batch, shuffle):
            nodes = members(offsets, trees.numpy())
            order = np.argsort(keys[nodes], kind="stable")
            nodes = nodes[order]
            counts = np.bincount(keys[nodes], minlength=depth * depth).reshape(depth, depth)
            # Where each node lies among the parts that its parent's level is handed.
            shift = counts.cumsum(0) - counts.cumsum().reshape(depth, depth)
            place = np.empty_like(order)
            place[order] = np.arange(len(order)) + shift.ravel()[keys[nodes]]
            sizes = counts.sum(1)
            bounds = [0, *sizes[sizes > 0].cumsum().tolist()]
            handed: list[list[Tensor]] = [[] for _ in range(depth)]
            states = []
            for level, (start, stop) in enumerate(pairwise(bounds)):
                if level:
                    children = place[order[start:stop, None] + to_children[nodes[start:stop]]]
                    picks = torch.from_numpy(children.ravel())
                    pairs = torch.cat(handed[level]).index_select(0, picks).view(-1, 2 * width)
                    states.append(cell(pairs).tanh_())
                else:
                    leaves = torch.from_numpy(forest.word[nodes[:stop]])
                    states.append(words.weight.index_select(0, leaves))
                (readers,) = counts[level].nonzero()
                parts = states[-1].split(counts[level, readers].tolist())
                for number, part in zip(readers.tolist(), parts, strict=True):
                    handed[number].append(part)
            logits, labels = head(torch.cat(states)), torch.from_numpy(forest.label[nodes])
            if not shuffle:  # only the check minds the order
                back = torch.from_numpy(np.argsort(order))
                logits, labels = logits[back], labels[back]
            yield logits, labels

    halves = [(cell.weight, np.s_[:, :width]), (cell.weight, np.s_[:, width:])]
    places = whole(words.weight) + halves + whole(cell.bias, *head.parameters())
    return Trainer(places, steps, class_loss)
