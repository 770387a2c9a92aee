"""Every op gives the answer that TensorFlow gave when the case was recorded."""

import pytest

from tensorplug_ops_core.cases import recorded_cases


@pytest.mark.parametrize("case", list(recorded_cases()), ids=lambda case: case.name)
def test_gives_the_recorded_answer(case):
    case.check("cpu", optimize=True)
    case.check("cpu", optimize=False)
