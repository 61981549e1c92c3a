import json

import numpy as np
import pytest

from sparse import scenarios

RECORDED = json.loads(scenarios.RECORDED.read_text())


@pytest.mark.filterwarnings("ignore:.*makes a dense copy")
@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_gives_the_storage_and_numbers_that_mxnet_gave(name):
    for got, want in zip(scenarios.run(name), RECORDED[name], strict=True):
        assert got[:2] == want[:2]
        np.testing.assert_allclose(got[2], want[2], rtol=1e-4, atol=1e-5)
