import pytest

from tests.endurance.soak import soak


@pytest.mark.timeout(600)
def test_every_promise_holds_through_four_days_of_faults(tmp_path):
    assert soak(tmp_path, days=4) == []
