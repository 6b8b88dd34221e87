"""A stand-in for the Hugging Face Hub on loopback, which can misbehave on request."""

import hashlib
import json
import shutil
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from openrca_inspect.data.source import DATASET, REVISION

LFS_FROM_BYTES = 20_000
EXPIRED_TOKEN = "hf_expired_secret"


class Hub(ThreadingHTTPServer):
    """Serves the files under `root`.

    `faults[path]` lists what the next GETs of a file, or of "listing", meet: an HTTP status, or
    "drop", "stall", "corrupt" or "hold", which sends half and waits for `release`.

    As on the real Hub, a large file is a redirect to another host, which honours ranges. With
    `xet` set to "works", "blocked" or "half", large files are offered through Xet too.
    """

    daemon_threads = True

    def __init__(self, root, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.root = root
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.store_url = self.url.replace("127.0.0.1", "localhost")
        self.xet = None
        self.by_xet_hash = {}
        self.honours_ranges = True
        self.revisions = {REVISION: REVISION, "main": REVISION}
        self.token = None
        self.page_size = 1000
        self.sizes = {}
        self.faults = defaultdict(list)
        self.injected = Counter()
        self.downloads = Counter()
        self.bytes_sent = Counter()
        self.tokens_at_store = []
        self.requests = []
        self.holding = threading.Event()
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def tables(self, folder=""):
        paths = (path.relative_to(self.root) for path in (self.root / folder).rglob("*.csv"))
        return sorted(path.as_posix() for path in paths if "telemetry" in path.parts)

    def table_downloads(self):
        return {path: count for path, count in self.downloads.items() if "/telemetry/" in path}

    def body(self, path):
        return (self.root / path).read_bytes()

    def entry(self, path):
        body = self.body(path)
        size = self.sizes.get(path, len(body))
        entry = {"type": "file", "path": path, "size": size}
        if size < LFS_FROM_BYTES:
            return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()}
        sha256 = hashlib.sha256(body).hexdigest()
        return entry | {"oid": "0" * 40, "lfs": {"oid": sha256, "size": size, "pointerSize": 130}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append((self.command, self.path))
        if url.path.startswith("/store/"):
            hub.tokens_at_store += self.headers.get_all("Authorization", [])
            return self._send_body(unquote(url.path.removeprefix("/store/")), {})
        if url.path.startswith("/xet/"):
            return self._xet(*url.path.split("/")[2:])
        if self.headers["Authorization"] == f"Bearer {EXPIRED_TOKEN}":
            # The real Hub does so for a public data set too.
            reason = "Invalid credentials in Authorization header"
            return self._reply(401, {"X-Error-Message": reason})
        _, found, rest = url.path.partition(f"/datasets/{DATASET}/")
        if not found or (hub.token and self.headers["Authorization"] != f"Bearer {hub.token}"):
            return self._reply(401, {"X-Error-Code": "RepoNotFound"})
        action, revision, path = [*map(unquote, rest.split("/", 2)), ""][:3]
        if revision not in hub.revisions:
            return self._reply(404, {"X-Error-Code": "RevisionNotFound"})
        if not (hub.root / path).exists():
            return self._reply(404, {"X-Error-Code": "EntryNotFound"})
        if action == "revision":
            info = {"id": DATASET, "sha": hub.revisions[revision]}
            return self._reply(200, {}, json.dumps(info).encode())
        if action == "tree":
            return self._list(path, url)
        return self._send_file(path, hub.revisions[revision])

    do_HEAD = do_GET

    def _fault(self, key):
        with suppress(IndexError):
            fault = self.server.faults[key].pop(0)
            self.server.injected[key] += 1
            return fault
        return None

    def _list(self, folder, url):
        hub = self.server
        fault = self._fault("listing")
        if fault == "stall":
            return hub.release.wait(10)
        if fault:
            return self._reply(fault, {"Retry-After": "0"})
        files = sorted(path for path in (hub.root / folder).rglob("*") if path.is_file())
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + hub.page_size
        page = [hub.entry(path.relative_to(hub.root).as_posix()) for path in files[start:end]]
        link = {"Link": f'<{hub.url}{url.path}?cursor={end}>; rel="next"'}
        return self._reply(200, link if end < len(files) else {}, json.dumps(page).encode())

    def _send_file(self, path, commit):
        hub = self.server
        entry = hub.entry(path)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{entry.get("lfs", entry)["oid"]}"'}
        if "lfs" not in entry:
            return self._send_body(path, headers)
        headers |= {"X-Linked-Etag": headers["ETag"], "X-Linked-Size": entry["size"]}
        if hub.xet:
            hub.by_xet_hash[xet_hash := _xet_hash(hub.root / path)] = path
            headers |= {"X-Xet-Hash": xet_hash, "X-Xet-Refresh-Route": f"{hub.url}/xet/token"}
        location = f"{hub.store_url}/store/{path}?Signature=signed_secret"
        return self._reply(302, headers | {"Location": location})

    def _send_body(self, path, headers):
        hub = self.server
        status, body = 200, hub.body(path)
        if self.command == "HEAD":
            return self._reply(status, headers, body)
        hub.downloads[path] += 1
        fault = self._fault(path)
        if isinstance(fault, int):
            return self._reply(fault, {"Retry-After": "0"})
        # The Hub's store ignores the range of a request that accepts compression.
        is_plain = "gzip" not in self.headers.get("Accept-Encoding", "")
        if self.headers["Range"] and hub.honours_ranges and is_plain:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        if fault == "corrupt":
            body = body[::-1]
        first = len(body) // 2 if fault in {"drop", "stall", "hold"} else len(body)
        hub.bytes_sent[path] += first
        self._start(status, headers, len(body))
        self.wfile.write(body[:first])
        if fault == "hold":
            hub.holding.set()
        if fault in {"stall", "hold"}:
            hub.release.wait(120)
        if fault == "hold":
            self.wfile.write(body[first:])
        return None

    def _xet(self, *words):
        """As much of Xet's protocol as its client needs: a file is two blocks of plain chunks."""
        hub = self.server
        if words == ("token",):
            grant = {"X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": 2**32}
            return self._reply(200, grant | {"X-Xet-Cas-Url": f"{hub.url}/xet"})
        if hub.xet == "blocked" or (hub.xet == "half" and words[:2] == ("block", "1")):
            return hub.release.wait(120)
        if words[0] not in {"v1", "block"} or words[-1] not in hub.by_xet_hash:
            return self._reply(404, {})
        body = (hub.root / hub.by_xet_hash[words[-1]]).read_bytes()
        halves = [body[: len(body) // 2], body[len(body) // 2 :]]
        blocks = [_xet_chunks(half) for half in halves]
        if words[0] == "block":
            return self._reply(206, {}, b"".join(blocks[int(words[1])]))
        if not (self.headers["Range"] or "bytes=0-").startswith("bytes=0-"):
            return self._reply(416, {})
        plan = {"offset_into_first_range": 0, "terms": [], "fetch_info": {}}
        for number, (half, chunks) in enumerate(zip(halves, blocks, strict=True)):
            name, span = hashlib.sha256(half).hexdigest(), {"start": 0, "end": len(chunks)}
            plan["terms"].append({"hash": name, "unpacked_length": len(half), "range": span})
            url = f"{hub.url}/xet/block/{number}/{words[-1]}"
            extent = {"start": 0, "end": sum(map(len, chunks)) - 1}
            plan["fetch_info"][name] = [{"range": span, "url": url, "url_range": extent}]
        return self._reply(200, {}, json.dumps(plan).encode())

    def _start(self, status, headers, length):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _reply(self, status, headers, body=b""):
        self._start(status, headers, len(body))
        if self.command != "HEAD":
            self.wfile.write(body)


def _xet_hash(path):
    from hf_xet import hash_files

    return hash_files([str(path)])[0].hash


def _xet_chunks(body):
    """Each has a version, its stored size, its compression (none) and its size before it."""
    pieces = (body[start : start + 2**16] for start in range(0, len(body), 2**16))
    return [2 * (b"\0" + len(piece).to_bytes(3, "little")) + piece for piece in pieces]


def publish(source, root):
    """Copy a generated data set as the mirror has the real one, strays included."""
    shutil.copytree(source, root)
    for folder in root.rglob("telemetry"):
        (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    return root
