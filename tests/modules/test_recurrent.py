"""Recurrent layers equal torch.nn's, and refuse sequences that they would get wrong."""

import pytest
import torch
from torch.testing import assert_close

import nsc
from nsc import Aggregation, NscError, NscWarning, R, Transformation, V
from nsc.modules import GRU, LSTM, RNN, GCNConv, GConvGRU, GRUCell, Linear, LSTMCell, RNNCell
from tests.modules.harness import (
    F32,
    F64,
    Weights,
    agree,
    ask,
    bound,
    build,
    evaluate,
    ground,
    randn,
    rows,
)

BACKENDS = pytest.mark.parametrize("backend", ["auto", "torch"])
TORCH = {RNN: torch.nn.RNN, GRU: torch.nn.GRU, LSTM: torch.nn.LSTM}


def cell_parameters(kind, w, inputs, size, bias):
    """torch's stacked parameters, from the documented order of the weights."""
    zero = torch.zeros(size, dtype=w.left[0].dtype)
    pairs = [
        (w.take(size, inputs), w.take(size, size)) for _ in range({RNN: 1, GRU: 2, LSTM: 4}[kind])
    ]
    if kind is GRU:
        from_h = w.take(size, size)
        pairs.append((w.take(size, inputs), from_h))
    order = [0, 1, 3, 2] if kind is LSTM else range(len(pairs))
    stacked = {
        "weight_ih": torch.cat([pairs[gate][0] for gate in order]),
        "weight_hh": torch.cat([pairs[gate][1] for gate in order]),
    }
    if bias and kind is GRU:
        r, z, n_h, n_x = (w.take(size) for _ in range(4))
        stacked |= {"bias_ih": torch.cat([r, z, n_x]), "bias_hh": torch.cat([zero, zero, n_h])}
    elif bias:
        biases = [w.take(size) for _ in order]
        stacked["bias_ih"] = torch.cat([biases[gate] for gate in order])
        stacked["bias_hh"] = zero.repeat(len(order))
    return stacked


def layer(kind, w, inputs, size, bias=False, num_layers=1, bidirectional=False, **options):
    parameters = {}
    for number in range(num_layers):
        for suffix in ["", "_reverse"][: 1 + bidirectional]:
            width = size * (1 + bidirectional) if number else inputs
            stacked = cell_parameters(kind, w, width, size, bias)
            parameters |= {f"{key}_l{number}{suffix}": value for key, value in stacked.items()}
    options |= {"bias": bias, "bidirectional": bidirectional}
    return bound(TORCH[kind](inputs, size, num_layers, **options), parameters)


def gru_cell(w, inputs, size):
    return bound(
        torch.nn.GRUCell(inputs, size, False), cell_parameters(GRU, w, inputs, size, False)
    )


def sequences(lengths, width, dtype=F64):
    xs = [randn(length, width, dtype=dtype) for length in lengths]
    return xs, [fact for key, x in enumerate(xs) for fact in rows("x", x, f"s{key}", first=1)]


def every_step(name, xs):
    return [query for key, x in enumerate(xs) for query in ask(name, len(x), f"s{key}", first=1)]


def per_sequence(name, xs):
    return [R.get(name)(f"s{key}") for key in range(len(xs))]


@BACKENDS
@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize(("inputs", "size", "bias"), [(3, 5, False), (7, 17, True), (1, 1, True)])
def test_gru_matches_torch_on_ragged_sequences(inputs, size, bias, dtype, backend):
    xs, facts = sequences([1, 3, 20], inputs, dtype)

    def oracle(w):
        gru = layer(GRU, w, inputs, size, bias)
        return torch.cat([gru(x)[0] for x in xs])

    module = GRU(inputs, size, "h", "x", bias=bias)
    agree(module, facts, every_step("h", xs), oracle, xs, dtype=dtype, backend=backend)


@BACKENDS
@pytest.mark.parametrize("kind", TORCH)
def test_layers_and_directions_match_torch(kind, backend):
    xs, facts = sequences([4, 1, 2], 2)
    options = {"bias": True, "num_layers": 2, "bidirectional": True}
    h0, c0 = randn(3, 4, 3), randn(3, 4, 3)
    names = [[f"{state}{run}" for run in range(4)] for state in "ic"[: 1 + (kind is LSTM)]]
    for runs, values in zip(names, [h0, c0], strict=False):
        facts += [
            R.get(runs[run])(f"s{key}")[values[key, run]] for key in range(3) for run in range(4)
        ]

    def oracle(w):
        net = layer(kind, w, 2, 3, **options)
        results = [net(x, (h0[k], c0[k]) if kind is LSTM else h0[k]) for k, x in enumerate(xs)]
        ends = [(end[0] if kind is LSTM else end)[-2:].reshape(1, 6) for _, end in results]
        return torch.cat([*(states for states, _ in results), *ends])

    module = kind(2, 3, "h", "x", *names, final="last", **options)
    queries = every_step("h", xs) + per_sequence("last", xs)
    agree(module, facts, queries, oracle, [*xs, h0, c0], backend=backend)


@pytest.mark.parametrize("kind", TORCH)
def test_two_layers_start_from_zeros(kind):
    xs, facts = sequences([3, 5], 2)

    def oracle(w):
        net = layer(kind, w, 2, 3, num_layers=2)
        return torch.stack([net(x)[0][-1] for x in xs])

    module = kind(2, 3, "h", "x", num_layers=2, final="last")
    agree(module, facts, per_sequence("last", xs), oracle, xs)


@pytest.mark.parametrize("leading", [(), ("a", "b")])
def test_rnn_takes_an_activation_and_any_arity(leading):
    x = randn(4, 2)
    module = RNN(2, 3, "h", "x", None, Transformation.RELU, len(leading))
    facts, queries = rows("x", x, *leading, first=1), ask("h", 4, *leading, first=1)
    agree(module, facts, queries, lambda w: layer(RNN, w, 2, 3, nonlinearity="relu")(x)[0], [x])


@pytest.mark.parametrize(
    ("cell", "kind", "oracle"),
    [
        (RNNCell, RNN, torch.nn.RNNCell),
        (GRUCell, GRU, torch.nn.GRUCell),
        (LSTMCell, LSTM, torch.nn.LSTMCell),
    ],
)
def test_cells_read_the_state_that_they_are_given(cell, kind, oracle):
    x, state = randn(3, 2), randn(3, 4)

    def expected(w):
        step = bound(oracle(2, 4), cell_parameters(kind, w, 2, 4, True))
        if kind is not LSTM:
            return step(x, state)
        outputs, c = [], torch.zeros(4, dtype=F64)
        for t in range(3):
            h, c = step(x[t], (state[t], c))
            outputs.append(h)
        return torch.stack(outputs)

    facts = rows("x", x, "a", first=1) + rows("s", state, "a")
    agree(
        cell(2, 4, "h", "x", "s", bias=True), facts, ask("h", 3, "a", first=1), expected, [x, state]
    )


def test_gru_starts_with_its_seven_rules():
    entries = GRU(2, 3, "h", "x", "h0", bias=True, final="last")()
    parts = ["__r", "__z", "__n_helper", "__n", "__left", "__right", ""]
    assert [rule.head.name for rule in entries[:7]] == [f"h{part}" for part in parts]
    shapes = [tuple(weight.shape) for weight in build(entries).weights.values()]
    assert shapes == [(3, 2), (3, 3), (3, 2), (3, 3), (3, 3), (3, 2), *[(3,)] * 4]


def test_no_initial_state_means_fixed_zeros():
    _, facts = sequences([2], 2)
    assert evaluate(GRU(2, 3, "h", "x"), facts, [R.h("s0", 0)]).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("options", [{}, {"next_name": "next"}, {"bidirectional": True}])
def test_a_missing_initial_state_names_predicate_and_entity(options):
    _, facts = sequences([2, 2], 2)
    facts += [R.start("s0")[randn(3)], R.next("s0", 1, 2), R.next("s1", 1, 2)]
    with pytest.raises(NscError, match=r"start\(s1\)"):
        evaluate(GRU(2, 3, "h", "x", "start", **options), facts, [R.h("s0", 2)])


@pytest.mark.parametrize("options", [{}, {"num_layers": 2}, {"bidirectional": True}])
def test_step_0_warns_and_is_not_used(options):
    xs, facts = sequences([3, 2], 2)
    model = build(GRU(2, 3, "h", "x", final="last", **options))
    queries = per_sequence("last", xs)
    with pytest.warns(NscWarning, match=r"x\(s1, 0\): steps start at 1") as caught:
        early = ground(model, [*facts, R.x("s1", 0)[randn(2)]], queries)
    assert len(caught) == 1
    assert_close(model(early), model(ground(model, facts, queries)))


def test_step_0_warns_through_other_rules():
    entries = [Linear(2, 2, "y", "x", arity=2), GRU(2, 3, "h", "y")]
    with pytest.warns(NscWarning, match=r"y\(a, 0\)"):
        evaluate(entries, rows("x", randn(3, 2), "a"), [R.h("a", 2)])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([1, 2, 4], r"x\(a, 3\) is missing: h needs step 3"),
        ([2, 3], r"x\(a, 1\) is missing"),
        ([1, 1.5, 2], r"needs steps 1, 2, \.\.\., but reads x\(a, 1\.5\)"),
        ([1.0], r"needs step 1, but reads x\(a, 1\.0\)"),
        ([1, "02"], r"needs step 2, but reads x\(a, 02\)"),
        (["monday"], r"x\(a, monday\).*next_name"),
    ],
)
@pytest.mark.parametrize("kind", TORCH)
def test_steps_that_the_last_state_would_miss_are_errors(kind, steps, message):
    facts = [R.h0("a")[randn(3)], *(R.x("a", step)[randn(2)] for step in steps)]
    with pytest.raises(NscError, match=message):
        evaluate(kind(2, 3, "h", "x", "h0", final="last"), facts, [R.last("a")])


@pytest.mark.parametrize(
    "options", [{}, {"next_name": "next"}, {"num_layers": 2}, {"bidirectional": True}]
)
def test_an_entity_without_events_ends_in_its_initial_state(options):
    _, facts = sequences([2], 2)
    start = randn(3)
    facts += [R.h0("s0")[randn(3)], R.h0("idle")[start], R.next("s0", 1, 2)]
    last = evaluate(GRU(2, 3, "h", "x", "h0", final="last", **options), facts, [R.last("idle")])
    assert_close(last[0], start.repeat(2 if "bidirectional" in options else 1))


def test_an_entity_without_events_or_initial_state_has_no_last_state():
    _, facts = sequences([2], 2)
    with pytest.raises(NscError, match=r"last\(idle\)"):
        evaluate(GRU(2, 3, "h", "x", final="last"), facts, [R.last("s0"), R.last("idle")])


def test_state_never_carries_across_calls():
    xs, facts = sequences([3], 2)
    model = build(GRU(2, 3, "h", "x"))
    data = ground(model, facts, every_step("h", xs))
    assert torch.equal(model(data), model(data))


@BACKENDS
@pytest.mark.parametrize("initial", [None, "h0"])
def test_next_name_reads_the_mean_of_the_predecessors_states(initial, backend):
    x, h0 = randn(5, 2), randn(3)
    steps = ["p", 0, "q", "r", "s"]
    facts = [R.x("a", step)[row] for step, row in zip(steps, x, strict=True)]
    facts += [R.after("a", *pair) for pair in [("p", "q"), (0, "r"), ("q", "r"), ("r", "s")]]
    facts += [R.h0("a")[h0]] if initial else []

    def oracle(w):
        cell, start = gru_cell(w, 2, 3), h0 if initial else torch.zeros(3, dtype=F64)
        p, zero = cell(x[0], start), cell(x[1], start)
        q = cell(x[2], p)
        r = cell(x[3], (zero + q) / 2)
        s = cell(x[4], r)
        return torch.stack([p, zero, q, r, s, s])

    module = GRU(2, 3, "h", "x", initial, 1, "after", final="last")
    queries = [*(R.h("a", step) for step in steps), R.last("a")]
    agree(module, facts, queries, oracle, [x, h0], backend=backend)


def test_next_name_runs_in_layers_and_both_directions():
    x, steps = randn(3, 2), ["c", "a", "b"]
    facts = [R.x(step)[row] for step, row in zip(steps, x, strict=True)]
    facts += [R.after("c", "a"), R.after("a", "b")]
    options = {"num_layers": 2, "bidirectional": True}

    def oracle(w):
        states, (ends, _) = layer(LSTM, w, 2, 3, **options)(x)
        return torch.cat([states, ends[-2:].reshape(1, 6)])

    module = LSTM(2, 3, "h", "x", arity=0, next_name="after", final="last", **options)
    agree(module, facts, [*(R.h(step) for step in steps), R.last], oracle, [x])


@pytest.mark.parametrize(
    ("links", "message"),
    [(["pq", "qg", "gr"], r"x\(a, g\) is missing"), (["qr", "rq"], "after has a cycle")],
)
def test_next_name_refuses_gaps_and_cycles(links, message):
    facts = [R.x("a", step)[randn(2)] for step in "pqr"] + [R.after("a", *link) for link in links]
    with pytest.raises(NscError, match=message):
        evaluate(GRU(2, 3, "h", "x", next_name="after", final="last"), facts, [R.last("a")])


def test_stacked_modules_do_not_take_an_initial_state_for_an_input():
    xs, facts = sequences([3, 3], 2)
    entries = [
        GRU(2, 3, "h", "x"),
        GCNConv(3, 2, "g", "h", "edge", arity=1, node_term=0),
        LSTM(2, 3, "k", "g", bidirectional=True),
        (R.pooled(V.T) <= R.h(V.X, V.T)) | [Aggregation.SUM],
        RNN(3, 6, "all", "pooled", arity=0, final="last"),
    ]

    def oracle(w):
        gru = layer(GRU, w, 2, 3)
        total = sum(gru(x)[0] for x in xs)
        convolved = total / 2 @ w.take(2, 3).T
        both = layer(LSTM, w, 2, 3, bidirectional=True)(convolved)[0]
        return torch.cat([both, layer(RNN, w, 3, 6)(total)[1]])

    facts += [R.edge("s0", "s1"), R.edge("s1", "s0")]
    agree(entries, facts, [*ask("k", 3, "s0", first=1), R.last], oracle, xs)


def test_the_last_states_of_sentences_feed_a_gru_over_the_document():
    words = [randn(2, 2), randn(3, 2)]
    facts = [fact for i, x in enumerate(words) for fact in rows("x", x, "doc", i + 1, first=1)]

    def oracle(w):
        inner, outer = layer(GRU, w, 2, 3), layer(GRU, w, 3, 4)
        return outer(torch.cat([inner(x)[1] for x in words]))[1]

    entries = [
        GRU(2, 3, "h", "x", arity=2, final="sentence"),
        GRU(3, 4, "k", "sentence", final="y"),
    ]
    agree(entries, facts, [R.y("doc")], oracle, words)


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_graph_gru_matches_a_cell_written_by_hand(backend):
    x, edges = randn(4, 3, 2), [(0, 1), (1, 0), (1, 2), (2, 2)]  # node 3 is isolated
    adjacency = torch.eye(4, dtype=F64)
    for source, target in edges:
        adjacency[target, source] = 1
    norm = adjacency.sum(1) ** -0.5
    mix = norm[:, None] * adjacency * norm

    def oracle(w):
        xr, hr, xz, hz, hn, xn = (w.take(3, width).T for width in (2, 3, 2, 3, 3, 2))
        br, bz, bh, bx = (w.take(3) for _ in range(4))
        h, states = torch.zeros(4, 3, dtype=F64), []
        for inputs in x.unbind(1):
            near_x, near_h = mix @ inputs, mix @ h
            r = torch.sigmoid(near_x @ xr + near_h @ hr + br)
            z = torch.sigmoid(near_x @ xz + near_h @ hz + bz)
            h = (1 - z) * torch.tanh(near_x @ xn + bx + r * (near_h @ hn + bh)) + z * h
            states.append(h)
        return torch.cat([torch.stack(states, 1).reshape(12, 3), h])

    facts = [fact for node in range(4) for fact in rows("x", x[node], node, first=1)]
    facts += [R.edge(*edge) for edge in edges]
    queries = [q for node in range(4) for q in ask("h", 3, node, first=1)] + ask("last", 4)
    module = GConvGRU(2, 3, "h", "x", "edge", bias=True, final="last")
    agree(module, facts, queries, oracle, [x], backend=backend)


def test_graph_gru_is_finite_where_a_degree_is_zero():
    facts = [fact for node in range(2) for fact in rows("x", randn(2, 2), node, first=1)]
    facts += [R.edge(0, 1)[-1], R.edge(1, 0)[1]]  # the first cancels node 1's added loop
    states = evaluate(GConvGRU(2, 3, "h", "x", "edge"), facts, [R.h(0, 2), R.h(1, 2)])
    assert states.isfinite().all() and states[0].any() and not states[1].any()


def test_a_table_of_events_needs_no_step_numbers():
    x = torch.randn(5, 2, dtype=F64)
    events = {
        "id": list("abaab"),
        "day": [9, 2, 1, 4, 7],
        "u": x[:, 0].numpy(),
        "v": x[:, 1].numpy(),
    }
    data = nsc.Dataset()
    data.add_sequence("x", events, key="id", time="day", values=["u", "v"])
    data.add_queries("last", {"id": ["b", "a"]}, terms=["id"])
    model = build(GRU(2, 3, "h", "x", final="last"))
    gru = layer(GRU, Weights(model), 2, 3)
    assert_close(model(model.ground(data)), torch.cat([gru(x[[1, 4]])[1], gru(x[[2, 3, 0]])[1]]))
