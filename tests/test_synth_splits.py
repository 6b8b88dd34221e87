"""The train and test splits of generated data."""

from collections import defaultdict

import pytest

from openrca_inspect import OpenRCAError, openrca
from openrca_inspect.cases.splits import generated_test_days
from openrca_inspect.synth import synthesize
from tests.test_synth import BANK, MARKET, TELECOM


def days_by_system(folder, split, **arguments):
    days = defaultdict(set)
    for sample in openrca(data_dir=str(folder), sandbox="local", split=split, **arguments).dataset:
        assert sample.metadata["split"] == split
        days[sample.metadata["system"]].add(sample.metadata["day"])
    return days


def test_even_two_cases_put_each_system_on_both_sides(tmp_path):
    summary = synthesize(tmp_path, cases=2, size="tiny", realism="clean")
    train, test = (days_by_system(tmp_path, split) for split in ("train", "test"))
    assert len(summary.systems) == 4
    for made in summary.systems:
        assert len(train[made.system]) == len(test[made.system]) == made.test_cases == 1
        assert train[made.system] | test[made.system] == set(made.days)


def test_a_side_depends_on_no_other_argument(generated):
    def sides(**arguments):
        task = openrca(data_dir=str(generated), sandbox="local", **arguments)
        return {sample.id: sample.metadata["split"] for sample in task.dataset}

    every = sides()
    assert [every[f"bank-00{row}"] for row in range(4)] == ["train", "train", "test", "test"]
    for arguments in ({"difficulty": "easy"}, {"num_examples": 3}, {"disguise": 1}):
        assert sides(**arguments).items() <= every.items()


def test_one_day_is_for_training_and_a_test_split_names_the_fix(tmp_path):
    synthesize(tmp_path, MARKET.name, cases=2, days=1, size="tiny", realism="clean")
    assert days_by_system(tmp_path, "train", systems=MARKET.name) == {MARKET.name: {"2022_03_20"}}
    with pytest.raises(OpenRCAError, match="--days 2"):
        days_by_system(tmp_path, "test", systems=MARKET.name)


@pytest.mark.parametrize("system", [BANK, TELECOM, MARKET], ids=lambda system: system.name)
def test_the_benchmarks_days_keep_its_split_and_any_others_get_one(system):
    known = system.deployment
    assert generated_test_days(system, set(known.days)) == set(known.test_days)
    own = [f"2030_01_{day:02}" for day in range(1, 13)]
    assert generated_test_days(system, set(own)) == set(own[-3:])
    for days in (known.days, known.test_days, own):
        for count in range(2, len(days) + 1):
            assert set() < generated_test_days(system, set(days[:count])) < set(days[:count])
