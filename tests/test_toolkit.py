"""`toolkit=true` in a run: the functions, the figures, the prompt and what the sandbox sees."""

import base64
import io
import re
import shutil

import pytest
from inspect_ai.log import resolve_sample_attachments
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread
from PIL import Image

from openrca_inspect import bank
from openrca_inspect.runtime.toolkit.plots import _as_png
from testbed.model_server import results_of
from testbed.support import command, logs, py, results, run, score_of, scripted, sh

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); pass;"


def images_of(sample):
    replies = (message for message in sample.messages if message.role == "tool")
    return [
        [base64.b64decode(part.image.partition(",")[2]) for part in reply.content_list[1:]]
        for reply in replies
    ]


def talk(data, *steps, **arguments):
    task = bank(data_dir=str(data), sandbox="local", num_examples=1, **arguments)
    log = run(task, scripted(*steps), log_images=True)
    assert log.status == "success", log.error
    return resolve_sample_attachments(log.samples[0], "full")


def test_figures_come_back_bounded(generated):
    sample = talk(
        generated,
        py("%matplotlib inline\nprint('drawn')\n_ = load('metric_app').plot(x='time')"),
        py(f"{PLOT} plt.show(); plt.plot([3]); plt.figure(); plt.rcParams['timezone']"),
        py("plt.figure(figsize=(900, 900)); plt.imshow(np.random.rand(900, 900, 3));"),
        py("plt.title('$\\\\nope$'); plt.plot([1]);"),
        py("for n in range(6): plt.figure(); plt.plot([n])"),
        py("exit()"),
        *[py(f"{PLOT}\nfor n in range(3): plt.figure(); plt.plot([n])")] * 3,
        py(f"{PLOT} len(tables())"),
        toolkit=True,
    )
    replies, images = results(sample), images_of(sample)
    assert list(map(len, images)) == [1, 2, 1, 0, 4, 0, 4, 4, 4, 0]
    assert replies[:2] == ["drawn", "'Asia/Shanghai'"]
    for png in (png for reply in images for png in reply):
        assert len(png) <= 300_000
        assert 200 < max(Image.open(io.BytesIO(png)).size) <= 1200
    assert "could not be drawn" in replies[3]
    # The viewer would read it as Markdown.
    assert re.fullmatch(r"```\n.*2 more figure\(s\) are left out.*\n```", replies[4], re.DOTALL)
    assert replies[-1] == "4\n[1 figure(s) are not shown, since all 20 are used.]"
    assert all(name in sample.messages[0].text for name in ("load(", "sql(", "matplotlib"))


def test_plots_can_be_off_and_deleted_files_go_from_the_copy(data):
    look = py("mine = pd.DataFrame({'n': [2]}); print(sql('FROM mine').n[0], tables().days[0])")
    sample = talk(data, py(PLOT), look, toolkit=True, plots=False)
    assert results(sample) == [
        "[1 figure(s) are not shown, since they are off in this run.]",
        "2 2021_03_04, 2021_03_05",
    ]
    assert "matplotlib" not in sample.messages[0].text
    shutil.rmtree(data / "Bank/telemetry/2021_03_05")
    assert results(talk(data, look, toolkit=True)) == ["2 2021_03_04"]


def test_a_file_that_cannot_be_converted_is_a_sample_error(data):
    (data / "Bank/telemetry/2021_03_04/log/log_service.csv").write_bytes(b"a;b\n1;2\n")
    task = bank(data_dir=str(data), sandbox="local", num_examples=1, toolkit=True)
    (sample,) = run(task).samples
    assert "log_service.csv must name each column once" in sample.error.message
    assert not sample.scores


@pytest.mark.docker
def test_from_an_empty_cache_the_sandbox_sees_only_its_days_copy(hub, model_server):
    steps = [
        py("print(tables().days.unique().tolist(), len(load('trace_span')) > 0)"),
        py("int(sql('SELECT count(*) FROM trace_span').iat[0, 0]) == len(load('trace_span'))"),
        sh("cd $COLUMNAR_DIR; ls -A . Bank Bank/telemetry; grep columnar /proc/mounts"),
        py(PLOT),
        "Done.",
    ]
    model_server.script = lambda request: steps[len(results_of(request))]
    command("openrca", "pull", "--systems", "bank", "--day", "2021_03_05", "--toolkit")
    output = command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini"),
        *("-T", "num_examples=1", "-T", "telemetry=day", "-T", "toolkit=true", "-T", "memory=1g"),
    ).stdout
    (log,) = logs()
    (sample,) = log.samples
    days, is_same, listing, _ = results(sample)
    assert (days, is_same) == ("['2021_03_04'] True", "True")
    assert re.search(r"/columnar/Bank/telemetry/2021_03_04 \S+ ro,", listing)
    assert "2021_03_05" not in listing
    assert "data:image/png;base64," in str(model_server.requests[-1]["messages"][-1])
    assert "Converting Bank/telemetry/2021_03_04/trace/trace_span.csv" in output
    assert log.eval.metadata["openrca"]["protocol"]["toolkit"] is True
    assert score_of(sample).metadata["kernel_events"] == {}


@pytest.mark.docker
def test_without_the_toolkit_nothing_of_it_is_offered(generated):
    steps = [
        py("load(1)"),
        py("import duckdb"),
        py("import matplotlib"),
        sh("env; ls -R /opt/openrca"),
    ]
    (sample,) = run(bank(data_dir=str(generated), num_examples=1), scripted(*steps)).samples
    *errors, listing = results(sample)
    assert [error.splitlines()[1].partition(":")[0] for error in errors] == [
        "NameError",
        "ModuleNotFoundError",
        "ModuleNotFoundError",
    ]
    assert not any(word in listing.casefold() for word in ("columnar", "queries.py"))
    assert not any(word in sample.messages[0].text for word in ("load(", "sql(", "matplotlib"))


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_a_figure_keeps_its_labels_whatever_its_layout(layout):
    figure = Figure(figsize=(9, 3), layout=layout)
    FigureCanvasAgg(figure)
    figure.subplots().plot([1, 2])
    pixels = imread(io.BytesIO(_as_png(figure)))
    assert all((edge == 1).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))
