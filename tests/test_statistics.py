import itertools

import numpy as np
import pytest

from openrca_inspect.results.statistics import holm, paired, pass_at, share

DRAWS = 2000


def layout(cases):
    """Windows as in the benchmark, where 74 of 335 cases share theirs with another."""
    doubles = round(cases * 37 / 335)
    return np.concatenate([np.arange(cases - doubles), np.arange(doubles)])


def simulate(chance, windows, ease, epochs):
    """Each case's mean. The cases of a window share their luck, which is the worst case."""
    return (chance.random((epochs, len(ease))) < ease).mean(axis=0)[windows]


@pytest.mark.parametrize(
    ("windows", "accuracy", "epochs"),
    [
        (layout(335), 0.03, 1),
        (layout(335), 0.11, 1),
        (layout(335), 0.36, 3),
        (layout(43), 0.11, 1),
        (np.arange(335) // 2, 0.2, 1),
    ],
    ids=["floor", "low", "epochs", "hard cases", "all in pairs"],
)
def test_intervals_cover_about_95_percent(windows, accuracy, epochs):
    chance, covered = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        ease = chance.beta(accuracy, 1 - accuracy, windows.max() + 1)
        estimate = share(simulate(chance, windows, ease, epochs), windows)
        covered += estimate.low <= accuracy <= estimate.high
    print(f"coverage {covered / DRAWS:.1%}")
    assert 0.935 <= covered / DRAWS <= 0.975


@pytest.mark.parametrize(
    ("cases", "ratio", "epochs"), [(335, 1, 1), (335, 0.6, 1), (335, 0.8, 3), (51, 0.6, 1)]
)
def test_paired_intervals_cover_about_95_percent(cases, ratio, epochs):
    chance, windows, covered = np.random.default_rng(0), layout(cases), 0
    for _ in range(DRAWS):
        ease = chance.beta(0.25, 0.75, windows.max() + 1)
        first, second = (simulate(chance, windows, ease * each, epochs) for each in (1, ratio))
        estimate, p_value = paired(first - second, windows)
        covered += estimate.low <= 0.25 * (1 - ratio) <= estimate.high
        assert (p_value >= 0.05) == (estimate.low <= 0 <= estimate.high)
    print(f"coverage {covered / DRAWS:.1%}")
    assert 0.935 <= covered / DRAWS <= 0.975


def test_asking_a_window_twice_adds_no_certainty():
    scores = [1] * 10 + [0] * 40
    once, twice = share(scores, range(50)), share(scores * 2, [*range(50)] * 2)
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


def test_little_evidence_gives_a_wide_interval():
    none_right = share([0] * 43, range(43))
    assert (none_right.low, round(none_right.high, 2)) == (0, 0.09)
    assert share([1, 1], ["a", "a"]).low == 0
    assert paired([1, 1, 1], range(3))[1] > 0.05
    same, p_value = paired([0] * 335, range(335))
    assert same.low < same.value == 0 < same.high
    assert p_value == 1


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []


def test_pass_at_k_is_the_share_of_subsets_with_a_success():
    for correct, k in itertools.product(range(6), range(1, 6)):
        subsets = list(itertools.combinations([1] * correct + [0] * (5 - correct), k))
        assert pass_at(k, 5, correct) == pytest.approx(sum(map(any, subsets)) / len(subsets))
