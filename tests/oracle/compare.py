"""Compare nsc with the interpreter on one program, and make a failing program small."""

import traceback
from collections import defaultdict
from dataclasses import replace

import torch

import nsc
from nsc.errors import NscError
from nsc.language.syntax import Rule
from tests.oracle import Interpreter, OracleError, UnspecifiedError

TOLERANCE = 1e-9
JITTER = 1e-13  # far above rounding, far below the tolerance


class Undecided(Exception):
    """The program has no one right result: it is unspecified, overflows or hangs on rounding."""


class Reference:
    """The interpreter's values, and its gradients for an unequal weighting of them."""

    def __init__(self, program, *, masked=False, jitter=0.0):
        self.program, self.masked = program, masked
        self.interpreter = Interpreter(program.entries, jitter=jitter)
        self.answers = self.interpreter.answers(program.samples, allow_underivable=masked)
        self.values = {i: a.value for i, a in enumerate(self.answers) if a.value is not None}
        generator = torch.Generator().manual_seed(0)
        self.probes = {
            position: torch.randn(value.shape, generator=generator, dtype=torch.float64)
            for position, value in self.values.items()
        }
        self.gradients = self.differentiate(self.values, self.interpreter.weights)
        results = [*self.values.values(), *self.gradients]
        if not self.values or not all((result.abs() < 1e9).all() for result in results):
            raise Undecided

    def differentiate(self, values, weights):
        """Gradients for the weights, then for the facts that are tensors."""
        inputs = [*weights, *self.program.tensors()]
        loss = sum((value * self.probes[position]).sum() for position, value in values.items())
        if not (inputs and values and loss.requires_grad):
            return [torch.zeros_like(tensor) for tensor in inputs]
        return torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)

    def by_shape(self):
        """Positions of queries that fit in one tensor."""
        groups = defaultdict(list)
        for position, value in self.values.items():
            groups[value.shape].append(position)
        return list(groups.values())

    def hangs_on_rounding(self):
        """Opposite noise breaks each close call both ways."""
        for jitter in (JITTER, -JITTER):
            shaken = Reference(self.program, masked=self.masked, jitter=jitter)
            if differences(shaken.values, shaken.gradients, self):
                return True
        return False


def differences(values, gradients, reference):
    """What differs from the reference, in words."""
    pairs = [
        (f"query {position}, {reference.answers[position].atom}", value, reference.values[position])
        for position, value in values.items()
    ]
    if gradients is not None:
        both = zip(gradients, reference.gradients, strict=True)
        count = len(reference.interpreter.weights)
        pairs += [
            (f"gradient of weight {i}" if i < count else f"gradient of tensor {i - count}", *pair)
            for i, pair in enumerate(both)
        ]
    return [
        f"{what}: {actual.tolist()}, not {expected.tolist()}"
        for what, actual, expected in pairs
        if actual.shape != expected.shape
        or not (actual - expected).abs().max() <= TOLERANCE * (1 + expected.abs().max())
    ]


def assert_agrees(values, gradients, reference, *, exact=False):
    assert values.keys() == reference.values.keys()
    wrong = differences(values, gradients, reference)
    if wrong and not exact and reference.hangs_on_rounding():
        raise Undecided
    assert not wrong, "\n".join(wrong[:5])


def compile_model(program, **options):
    return nsc.compile(nsc.Template(program.entries), dtype=torch.float64, seed=0, **options)


def dataset(samples):
    return nsc.Dataset([nsc.Sample(queries, facts) for queries, facts in samples])


def share_weights(interpreter, model):
    """Give the model the interpreter's draws. Written weights must agree already."""
    weights = list(model.weights.values())
    assert [w.shape for w in weights] == [w.shape for w in interpreter.weights]
    with torch.no_grad():
        for own, other, drawn in zip(
            weights, interpreter.weights, interpreter.is_random, strict=True
        ):
            assert drawn or torch.equal(own, other)
            own.copy_(other)


def model_gradients(model, values, reference):
    """Gradients in the order of `model.weights`, however those lie within the parameters."""
    parameters = list(model.parameters())
    gradients = reference.differentiate(values, parameters)
    with torch.no_grad():
        saved = [parameter.clone() for parameter in parameters]
        for parameter, gradient in zip(parameters, gradients, strict=False):
            parameter.copy_(gradient)
        by_weight = [weight.clone() for weight in model.weights.values()]
        for parameter, value in zip(parameters, saved, strict=True):
            parameter.copy_(value)
    return [*by_weight, *gradients[len(parameters) :]]


def predictions(model, data):
    return [torch.tensor(value, dtype=torch.float64) for value in model.predict(data).tolist()]


def reference_or_error(program, *, masked=False, **options):
    """The reference; or None for a program with no meaning, once nsc has refused it too."""
    try:
        return Reference(program, masked=masked)
    except UnspecifiedError:
        raise Undecided from None
    except OracleError as error:
        try:
            model = compile_model(program, **options)
            model.predict(model.ground(dataset(program.samples), missing=missing(masked)))
        except NscError:
            return None
        raise AssertionError(f"nsc accepts what gives the interpreter {error!r}") from None


def missing(masked):
    return "mask" if masked else "error"


def check_program(program, *, masked=False, exact=False, data=None, **options):
    """Values and gradients equal the interpreter's, or both refuse the program.

    `data` is another dataset that means the same as the program's samples.
    """
    reference = reference_or_error(program, masked=masked, **options)
    if reference is None:
        return
    model = compile_model(program, **options)
    share_weights(reference.interpreter, model)
    data = dataset(program.samples) if data is None else data
    ground = model.ground(data, missing=missing(masked))
    assert len(ground) == len(reference.answers)
    if masked:
        assert ground.mask.tolist() == [answer.value is not None for answer in reference.answers]
    else:
        assert_agrees(dict(enumerate(predictions(model, ground))), None, reference, exact=exact)
    values = {}
    for positions in reference.by_shape():
        part = ground if len(positions) == len(ground) else ground[positions]
        values.update(zip(positions, model(part), strict=True))
    assert_agrees(values, model_gradients(model, values, reference), reference, exact=exact)


def check_batching(program, size, seed, **options):
    """Shuffled batches, and each sample grounded alone, give the interpreter's results."""
    reference = reference_or_error(program, **options)
    if reference is None:
        return
    model = compile_model(program, **options)
    share_weights(reference.interpreter, model)
    alone = [value for sample in program.samples for value in predictions(model, dataset([sample]))]
    assert_agrees(dict(enumerate(alone)), None, reference)
    ground = model.ground(dataset(program.samples))
    for by in ("query", "sample"):
        values = {}
        for positions in reference.by_shape():
            part = ground if len(positions) == len(ground) else ground[positions]
            for batch in part.batches(size, by=by, shuffle=True, seed=seed):
                for index, value in zip(batch.indices, model(batch), strict=True):
                    assert positions[int(index)] not in values
                    values[positions[int(index)]] = value
        assert_agrees(values, model_gradients(model, values, reference), reference)


def failure_of(check, program):
    """The kind of error that the check raises and its place, or None."""
    try:
        check(program)
    except Undecided:
        return None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return type(error), place.filename, place.lineno
    return None


def minimise(check, program, attempts=300):
    """Drop parts of the program while the check fails in the same way."""
    failure, position, progress = failure_of(check, program), 0, False
    for _ in range(attempts):
        candidates = list(smaller(program))
        if position >= len(candidates):
            if not (progress and candidates):
                break
            position, progress = 0, False
        if failure_of(check, candidates[position]) == failure:
            program, progress = candidates[position], True
        else:
            position += 1
    return program


def smaller(program):
    def without_one(items, least=0):
        return [[*items[:i], *items[i + 1 :]] for i in range(len(items)) if len(items) > least]

    def changed(items, index, item):
        return [*items[:index], item, *items[index + 1 :]]

    entries, samples = program.entries, program.samples
    yield from (replace(program, samples=rest) for rest in without_one(samples, 1))
    for index, (queries, facts) in enumerate(samples):
        for rest in without_one(queries, 1):
            yield replace(program, samples=changed(samples, index, (rest, facts)))
    yield from (replace(program, entries=rest) for rest in without_one(entries, 1))
    for index, rule in enumerate(entries):
        if isinstance(rule, Rule) and rule.formula is None:
            for rest in without_one(rule.body, 1):
                shorter = replace(rule, body=tuple(rest))
                yield replace(program, entries=changed(entries, index, shorter))
    for index, (queries, facts) in enumerate(samples):
        for rest in without_one(facts):
            yield replace(program, samples=changed(samples, index, (queries, rest)))


def verify(check, program):
    """Run the check. A failure shows a small program that fails alike, as text."""
    if failure_of(check, program) is None:
        return
    small = minimise(check, program)
    try:
        check(small)
    except Exception as error:
        error.add_note(f"reduced from {program.origin}:{small!r}")
        raise
    raise AssertionError(f"the check failed once, and then passed:{program!r}")
