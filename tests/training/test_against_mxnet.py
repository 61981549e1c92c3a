import json

import numpy as np
import pytest

from training import scenarios

RECORDED = json.loads(scenarios.RECORDED.read_text())


@pytest.mark.parametrize("name", scenarios.SCENARIOS, ids=str)
def test_gives_the_numbers_that_mxnet_gave(name):
    np.testing.assert_allclose(scenarios.run(name), RECORDED[name], rtol=1e-4, atol=1e-5)
