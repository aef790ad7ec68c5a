"""After any appends, a predictor answers as the model does on a fresh dataset."""

import os
from functools import partial

import pytest

from nsc.tuning import tuned
from tests.oracle.compare import verify
from tests.oracle.scenarios import make
from tests.serving.appends import WAYS, check_appends

pytestmark = pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")

EXAMPLES = int(os.environ.get("NSC_EXAMPLES", "4"))
SCENARIOS = ["layers", "tangles", "tables", "families", "sequences", "graphs", "closures"]


def check_some(scenario, random, count):
    for _ in range(count):
        program = make(scenario, random.getrandbits(32))
        verify(partial(check_appends, seed=random.getrandbits(32)), program)


@pytest.mark.parametrize("scenario", [*SCENARIOS, "faults", "gaps", "ties"])
def test_random_programs(scenario, random):
    WAYS.clear()
    check_some(scenario, random, EXAMPLES)
    assert WAYS["engine"] or scenario == "faults"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_predictor_that_gives_up_early_and_packs_often(scenario, random):
    with tuned(served_steps=20, most_appended=3):
        check_some(scenario, random, EXAMPLES // 4)
