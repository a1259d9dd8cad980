"""Work on a part of a mask's run lengths gives what pycocotools gives for the whole mask."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from samscope.core.masks import (
    bounding_box,
    decode_rle_part,
    empty_rle,
    encode_rle,
    encode_rle_part,
    rle_area,
    rle_box,
    subtract_rle,
)

shares = st.sampled_from([0, 0.002, 0.5, 0.998, 1])


@settings(max_examples=300)
@given(st.integers(1, 70), st.integers(1, 70), shares, shares, st.integers(0, 999))
def test_a_part_is_decoded_and_replaced(height, width, share, new_share, seed):
    rng, shape = np.random.default_rng(seed), (height, width)
    mask, starts = rng.random(shape) < share, rng.integers(shape) * rng.integers(2, size=2)
    part = tuple(slice(int(start), int(start + rng.integers(1, 90))) for start in starts)
    runs, new = encode_rle(mask), rng.random(mask[part].shape) < new_share
    assert np.array_equal(decode_rle_part(runs, shape, part), mask[part])
    assert rle_box(runs, shape) == (bounding_box(mask) if mask.any() else None)
    assert rle_area(runs, shape) == mask.sum() and empty_rle(shape) == encode_rle(mask & False)
    other = rng.random(shape) < new_share
    assert subtract_rle(runs, encode_rle(other), shape) == encode_rle(mask & ~other)
    for onto, whole in ((None, mask & False), (runs, mask)):
        whole[part] = new
        assert encode_rle_part(new, shape, part, onto) == encode_rle(whole)
