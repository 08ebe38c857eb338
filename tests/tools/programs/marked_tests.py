"""Tests to be shared out between the MPIs."""

import pytest


def test_plain(): ...
@pytest.mark.parametrize("first", "ab")
@pytest.mark.parametrize("second", "xyz")
def test_pairs(first, second): ...
@pytest.mark.slow
def test_slow(): ...
