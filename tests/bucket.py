"""A real S3 server, MinIO, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import boto3
import pytest
from s3fs import S3FileSystem

USER = "dummy-user"
PASSWORD = "dummy-password"


class Bucket:
    url = "s3://evals"

    def __init__(self):
        self._client = boto3.session.Session().client("s3")
        self._client.create_bucket(Bucket="evals")

    def upload(self, folder, prefix):
        """Copy a folder's files, and return where they are."""
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            key = f"{prefix}/{file.relative_to(folder).as_posix()}"
            self._client.put_object(Bucket="evals", Key=key, Body=file.read_bytes())
        return f"{self.url}/{prefix}"


@pytest.fixture
def bucket(tmp_path_factory, monkeypatch):
    """Every client of the test gets the endpoint and credentials, so none looks for others."""
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    for name in list(os.environ):
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # A cached client would keep an earlier test's endpoint.
    S3FileSystem.clear_instance_cache()

    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_BROWSER": "off",
        # Otherwise it asks its makers for a newer version.
        "MINIO_UPDATE": "off",
    }
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            _wait_until_ready(server, port)
            yield Bucket()
        finally:
            server.kill()
            S3FileSystem.clear_instance_cache()


def _wait_until_ready(server, port):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as client:
            client.request("GET", "/minio/health/cluster")
            if client.getresponse().status == 200:
                return
        time.sleep(0.05)
    pytest.fail("minio did not become ready")
