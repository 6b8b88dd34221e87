"""How the python tool shows arrays and tables: unpadded, as much as fits, and never misleading."""

import re

import pandas as pd
import pytest

from openrca_inspect.backends.tools import python
from openrca_inspect.runtime.kernel.output import MAX_BYTES
from tests.kernels import in_folder

SET_UP = """
names = [f"kpi_{n:03}_" + "x" * (n % 9 * 10) + "_end" for n in range(400)]
many = pd.DataFrame({"time": 1614834000, "kpi": names, "value": np.arange(400) ** 3 / 8})
some = many.head(300)
df = many.head(150)
"""
NAME = r"kpi_\d{3}_x*_end"
WAYS_TO_LIST = [
    "df",
    "df.kpi",
    "df.kpi.unique()",
    "df.kpi.astype(object).unique()",
    "df.kpi.astype('category').unique()",
    "df.kpi.value_counts()",
    "df.kpi.tolist()",
    "df[['kpi']].to_numpy()",
    "df.set_index('kpi').index",
    "df.set_index(['time', 'kpi']).index",
    "df.groupby(['time', 'kpi']).value.agg(['min', 'max'])",
    "df.pivot(index='time', columns='kpi', values='value')",
]


@pytest.fixture(scope="module")
def kernel(generated):
    with in_folder(generated) as started:
        assert started.py(SET_UP) == ""
        yield started


@pytest.mark.parametrize("value", WAYS_TO_LIST)
@pytest.mark.parametrize("form", ["{}", "print({})"])
def test_what_fits_is_shown_whole_and_unpadded(kernel, value, form):
    shown = kernel.py(form.format(value))
    assert len(set(re.findall(NAME, shown))) == 150
    assert not re.search(r"\S {2,}", shown)


@pytest.mark.parametrize("value", [*WAYS_TO_LIST, "print(df.to_string())"])
def test_what_does_not_fit_fills_the_room_and_says_so(kernel, value):
    shown = kernel.py(value.replace("df", "many"))
    assert 0.9 * MAX_BYTES < len(shown) < MAX_BYTES + 100
    assert re.search(r"are left out|Only its start and end", shown)
    assert "kpi_000" in shown
    assert "kpi_399" in shown
    # No name is cut in two.
    assert shown.count("kpi_") == shown.count("_end") == len(re.findall(NAME, shown))


@pytest.mark.parametrize(
    "value", ["some", "some.kpi", "some.kpi.astype('string').unique()", "some.set_index('kpi').T"]
)
def test_the_note_names_the_slice_that_shows_the_rest(kernel, value):
    shown = kernel.py(value)
    count, rest = re.search(r"\[(\d+) \w+ are left out: (.*?\])\]", shown).groups()
    others = re.findall(NAME, kernel.py(value + rest))
    assert len(others) == int(count)
    assert len({*others, *re.findall(NAME, shown)}) == 300


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("pd.DataFrame({'a': [1, 20], 'b': [0.5, None]})", "\ta\tb\n0\t1\t0.5\n1\t20\tNaN"),
        ("pd.DataFrame([['a  b', '', 'c\\td\\n']])", "\t0\t1\t2\n0\ta  b\t\tc\\td\\n"),
        ("pd.DataFrame([[1, 2]], columns=['a', 'a'])", "\ta\ta\n0\t1\t2"),
        (
            "df.head(2).groupby('time').agg({'value': ['min', 'max']})",
            "\tvalue\tvalue\ntime\tmin\tmax\n1614834000\t0.0\t0.125",
        ),
        ("df.time.value_counts()", "time\n1614834000\t150\nName: count, dtype: int64"),
        ("print(df[['time']].head(1).to_string(index=False))", "time\n1614834000"),
        (
            "print(df[['time']].head(1).to_string(col_space=12, index=False))",
            f"{'time':>12}\n  1614834000",
        ),
        ("df[['time']].head(0)", "Empty DataFrame\nColumns: [time]\nIndex: []"),
        ("df.index", "RangeIndex(start=0, stop=150, step=1)"),
        ("pd.Index([1, 200], name='n')", "Index([1, 200], dtype='int64', length=2, name='n')"),
        ("np.array([1, 1000]), list(np.array([1, 1000]))", "(array([1, 1000]), [1, 1000])"),
        (
            "print(pd.to_datetime(df.time, unit='s', utc=True).head(1).to_string())",
            "0\t2021-03-04 05:00:00+00:00",
        ),
    ],
)
def test_values_keep_their_columns_and_their_own_spaces(kernel, code, shown):
    assert kernel.py(code) == shown


def test_a_long_table_shows_as_few_rows_as_the_tool_says(kernel):
    description = " ".join(python().__doc__.split())
    assert f"over {MAX_BYTES:,} bytes" in description
    assert "over 500 rows only 20" in description
    assert kernel.py("pd.DataFrame({'n': range(500)})").count("\t") == 1 + 500
    shown = kernel.py("pd.DataFrame({'n': range(501)})")
    assert shown.count("\t") == 1 + 20
    assert shown.endswith("500\t500\n[501 rows x 1 columns]")


def test_a_cells_own_display_options_hold(kernel):
    def shown_with(options, value):
        return kernel.py(f"with pd.option_context({options}): print({value})")

    assert shown_with("'display.max_rows', None", "pd.Series(range(600))").count("\t") == 600
    assert "\t0.12\n" in shown_with("'display.float_format', '{:.2f}'.format", "df.value")
    assert "x" * 300 in shown_with("'display.max_colwidth', None", "pd.Series(['x' * 300])")
    assert "  " not in shown_with("'display.width', 200", "df.kpi.unique()")


@pytest.mark.reference
def test_the_real_bank_hour(kernel, reference):
    path = reference / "dataset/Bank/telemetry/2021_03_04/metric/metric_container.csv"
    kernel.py(f"real = pd.read_csv({str(path)!r})")
    assert len(kernel.py("real.head(150)").splitlines()) == 151
    shown = kernel.py("real.kpi_name.unique()")
    # All 337 would take 16 kB.
    assert sum(repr(name) in shown for name in pd.read_csv(path).kpi_name.unique()) >= 273
