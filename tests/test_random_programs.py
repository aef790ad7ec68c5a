"""Random programs give the slow interpreter's values, gradients and errors.

NSC_EXAMPLES sets how many programs each test tries.
"""

import os
from functools import partial
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.oracle import OracleError
from tests.oracle.compare import Reference, Undecided, check_batching, check_program, verify
from tests.oracle.strategies import make, programs

pytestmark = pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")

VALID = ["layers", "tangles", "families", "sequences", "graphs"]

seeded = settings(
    max_examples=int(os.environ.get("NSC_EXAMPLES", "6")),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
each_backend = pytest.mark.parametrize("backend", ["torch", "auto"])
with_and_without_passes = pytest.mark.parametrize(
    "options", [{}, {"passes": False}], ids=["passes", "no_passes"]
)


@each_backend
@with_and_without_passes
@pytest.mark.parametrize("scenario", [*VALID, "faults"])
@seeded
@given(data=st.data())
def test_values_gradients_and_errors(scenario, backend, options, data):
    verify(partial(check_program, backend=backend, **options), data.draw(programs(scenario)))


@each_backend
@with_and_without_passes
@seeded
@given(program=programs("ties"))
def test_exact_ties_break_as_defined(backend, options, program):
    verify(partial(check_program, exact=True, backend=backend, **options), program)


@pytest.mark.parametrize("scenario", [*VALID, "ties"])
@settings(seeded, max_examples=seeded.max_examples // 2)
@given(data=st.data())
def test_with_all_work_in_kernels_as_for_a_large_dataset(scenario, data):
    check = partial(check_program, exact=scenario == "ties", backend="auto")
    with patch("nsc.grounding.plan.LARGE", 0), patch("nsc.backends.dispatch.NODES", range(1, 128)):
        verify(check, data.draw(programs(scenario)))


@each_backend
@seeded
@given(program=programs("gaps"))
def test_the_mask_marks_derivable_queries(backend, program):
    verify(partial(check_program, masked=True, backend=backend), program)


@each_backend
@pytest.mark.parametrize("scenario", VALID)
@seeded
@given(data=st.data(), size=st.integers(1, 5), seed=st.integers(0, 99))
def test_any_batching_gives_what_each_sample_gives_alone(scenario, backend, data, size, seed):
    check = partial(check_batching, size=size, seed=seed, backend=backend)
    verify(check, data.draw(programs(scenario)))


@pytest.mark.parametrize("scenario", VALID)
def test_most_programs_have_gradients_to_compare(scenario):
    def is_useful(program):
        try:
            return any(gradient.any() for gradient in Reference(program).gradients)
        except (OracleError, Undecided):
            return False

    assert sum(is_useful(make(scenario, seed)) for seed in range(10)) >= 6
