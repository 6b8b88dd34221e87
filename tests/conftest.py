import gc
import logging
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from rich.live import Live

from tests.proxies import PROXY_PROGRAMS, certificate, company_hub, proxy  # noqa: F401

# Before huggingface_hub is imported: a test that forgets the `hub` fixture reaches no host.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

REFERENCE = Path(
    os.environ.get("OPENRCA_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")
)
CLUSTER_PROGRAMS = (
    "helm",
    "kubectl",
    "kube-apiserver",
    "kube-controller-manager",
    "etcd",
    "openssl",
)
LAB_PROGRAMS = (
    *("nginx", "redis-server", "postgres", "prometheus"),
    *(f"prometheus-{name}-exporter" for name in ("nginx", "postgres", "redis")),
)
NEEDS_A_PROGRAM = (
    "docker",
    "browser",
    "cluster",
    "harbor",
    "lab",
    "minio",
    "prometheus",
    "proxies",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@cache
def _has_docker():
    check = ["docker", "info"]
    found = shutil.which("docker") and subprocess.run(check, capture_output=True, check=False)
    return bool(found) and found.returncode == 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.get_closest_marker, NEEDS_A_PROGRAM)):
            item.add_marker("slow")


def pytest_collection_finish():
    # Otherwise every full collection walks all the libraries' objects.
    gc.freeze()


def pytest_runtest_setup(item):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if item.get_closest_marker("docker") and not _has_docker():
        give_up("needs a running Docker engine")
    if item.get_closest_marker("browser") and not shutil.which("chromium"):
        give_up("needs chromium on PATH")
    if item.get_closest_marker("cluster") and not all(map(shutil.which, CLUSTER_PROGRAMS)):
        give_up(f"needs {', '.join(CLUSTER_PROGRAMS)} on PATH (see docs/development.md)")
    if item.get_closest_marker("lab") and not all(map(shutil.which, LAB_PROGRAMS)):
        give_up(f"needs {', '.join(LAB_PROGRAMS)} on PATH (see docs/fault-lab.md)")
    if item.get_closest_marker("harbor") and not shutil.which("harbor"):
        give_up("needs harbor on PATH (see docs/development.md)")
    if item.get_closest_marker("minio") and not shutil.which("minio"):
        give_up("needs minio on PATH (see docs/development.md)")
    if item.get_closest_marker("prometheus") and not shutil.which("prometheus"):
        give_up("needs prometheus on PATH")
    if item.get_closest_marker("proxies") and not all(map(shutil.which, PROXY_PROGRAMS)):
        give_up(f"needs {', '.join(PROXY_PROGRAMS)} on PATH")
    if item.get_closest_marker("reference") and not REFERENCE.is_dir():
        give_up("needs the reference data: set OPENRCA_REFERENCE (see docs/development.md)")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """Keep the user's caches, tokens and Inspect settings out of the tests."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("INSPECT_") or name in {"OPENRCA_DATA_DIR", "HF_TOKEN"}:
                patch.delenv(name)
        for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "HF_HOME"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("INSPECT_DISPLAY", "plain")
        patch.setenv("COLUMNS", "400")
        patch.delenv("OPENRCA_CODING_AGENTS", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_unseen_drawing():
    """With display="none", Inspect still lays out its live panel, for a console that is quiet."""
    draw = Live.refresh
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Live, "refresh", lambda live: live.console.quiet or draw(live))
        yield


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _warnings_are_logged():
    """A process's first eval sets the level for good, and the benchmarks ask for `error`."""
    logging.getLogger().setLevel(logging.WARNING)


@pytest.fixture(scope="session")
def reference():
    return REFERENCE


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """Four cases over two days for each system. Tests that change it use `data`."""
    from tests.generated_data import write_generated

    return write_generated(tmp_path_factory.mktemp("generated"))


@pytest.fixture(scope="session")
def image(_own_folders):
    """The name of the plain sandbox image, once the engine has it."""
    from openrca_inspect.backends.docker.engine import build_image, has_image
    from openrca_inspect.backends.image import sandbox_image
    from openrca_inspect.backends.settings import BASE_IMAGE

    wanted = sandbox_image(BASE_IMAGE)
    if not has_image(wanted.name):
        build_image(wanted, wanted.name)
    return wanted.name


@pytest.fixture
def data(generated, tmp_path):
    yield Path(shutil.copytree(generated, tmp_path / "data"))
    # Pytest would keep every test's copy until after the next runs.
    shutil.rmtree(tmp_path / "data", ignore_errors=True)


@pytest.fixture
def hub(generated, tmp_path, monkeypatch):
    """A Hub with the generated data, for commands started by the test, and an empty cache."""
    from testbed.hub_server import Hub, publish

    server = Hub(publish(generated, tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "10")
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "60")
    monkeypatch.setenv("OPENRCA_DATA_DIR", str(tmp_path / "cache"))
    yield server
    server.close()
    shutil.rmtree(tmp_path / "hub", ignore_errors=True)


@pytest.fixture
def waits(hub, monkeypatch):
    """Aims this process at the Hub too, and lists the seconds that its retries would have slept."""
    from huggingface_hub import close_session, constants

    from openrca_inspect.runtime.pull.network import CERTIFICATE_VARIABLES
    from tests.pull_support import aim_at

    for name in (*CERTIFICATE_VARIABLES, "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    aim_at(hub.url, monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 60)
    monkeypatch.setattr("openrca_inspect.runtime.lease._POLL_SECONDS", 0.01)
    monkeypatch.setattr("openrca_inspect.runtime.pull.hub.sleep", (asked := []).append)
    yield asked
    close_session()


@pytest.fixture
def instant_kernel(request, monkeypatch):
    """A local sandbox's cells run in this process, since a kernel takes a second to start."""
    from tests.kernels import replace_local_kernel

    if not request.node.get_closest_marker("real_kernel"):
        replace_local_kernel(monkeypatch)


@pytest.fixture
def model_server(monkeypatch):
    from testbed.model_server import ModelServer

    server = ModelServer()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    yield server
    server.close()
