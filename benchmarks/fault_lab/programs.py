"""The settings and command lines of the real programs. Each keeps its default log format."""

import grp
import json
import os
import pwd
import shutil
import subprocess
from pathlib import Path

from benchmarks.fault_lab.clients import postgres_address
from benchmarks.fault_lab.topologies import Topology

NEEDED = (
    "nginx",
    "redis-server",
    "postgres",
    "prometheus",
    "prometheus-nginx-exporter",
    "prometheus-redis-exporter",
    "prometheus-postgres-exporter",
)
REDIS_MEGABYTES = 32
# PostgreSQL refuses to run as root, and nginx's workers give it up.
PLAIN_USER = "nobody" if os.geteuid() == 0 else None


def exporter_of(component: str) -> str:
    return f"{component}-exporter"


def nginx(topology: Topology, ports: dict[str, int], scratch: Path, exports: Path) -> list[str]:
    lines = [
        "daemon off; pid nginx.pid; events {}",
        f'error_log "{exports}/{topology.nginx}-error.log";',
        "http {",
        f'access_log "{exports}/{topology.nginx}-access.log";',
        "proxy_read_timeout 5s; proxy_connect_timeout 5s;",
    ]
    for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"):
        lines.append(f"{use}_temp_path nginx-{use};")
    lines.append(f"server {{ listen 127.0.0.1:{ports[topology.nginx]};")
    lines.append("location = /stub_status { stub_status; access_log off; }")
    for entry in topology.entries:
        lines.append(f"location /{entry}/ {{ proxy_pass http://127.0.0.1:{ports[entry]}/; }}")
    lines.append("}}")
    if PLAIN_USER:
        lines.append(f"user {PLAIN_USER} {grp.getgrgid(pwd.getpwnam(PLAIN_USER).pw_gid).gr_name};")
    (scratch / "nginx.conf").write_text("\n".join(lines), encoding="utf-8")
    return ["nginx", "-p", str(scratch), "-c", "nginx.conf", "-e", "stderr"]


def redis(port: int, scratch: Path) -> list[str]:
    address = ["--bind", "127.0.0.1", "--port", str(port)]
    return ["redis-server", *address, "--dir", str(scratch), "--maxmemory", f"{REDIS_MEGABYTES}mb"]


def postgres(port: int, scratch: Path) -> list[str]:
    data = scratch / "postgres"
    data.mkdir()
    if PLAIN_USER:
        shutil.chown(data, PLAIN_USER)
    initdb = Path(shutil.which("postgres")).resolve().with_name("initdb")
    command = [initdb, "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust", "-U", "postgres"]
    subprocess.check_output([*command, data], user=PLAIN_USER, cwd=scratch, process_group=0)
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": port,
        "unix_socket_directories": "",
        "max_connections": 30,
        "shared_buffers": "16MB",
        "log_timezone": "UTC",
        # Other programs' use of the disk must not look like a fault.
        "fsync": "off",
    }
    return ["postgres", "-D", str(data), *(f"--{key}={value}" for key, value in settings.items())]


def exporters(topology: Topology, ports: dict[str, int]) -> dict[str, list[str]]:
    commands = {
        topology.nginx: [
            "prometheus-nginx-exporter",
            f"--nginx.scrape-uri=http://127.0.0.1:{ports[topology.nginx]}/stub_status",
        ],
        topology.redis: [
            "prometheus-redis-exporter",
            f"--redis.addr=127.0.0.1:{ports[topology.redis]}",
        ],
        topology.postgres: [
            "env",
            f"DATA_SOURCE_NAME={postgres_address(ports[topology.postgres], 'postgres')}",
            "prometheus-postgres-exporter",
            "--disable-settings-metrics",
        ],
    }
    for component, command in commands.items():
        command.append(f"--web.listen-address=127.0.0.1:{ports[exporter_of(component)]}")
    return {exporter_of(component): command for component, command in commands.items()}


def prometheus(topology: Topology, ports: dict[str, int], scratch: Path) -> list[str]:
    jobs = []
    for name in (*topology.services, topology.nginx, topology.redis, topology.postgres):
        port = ports.get(exporter_of(name), ports[name])
        jobs.append({"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]})
    rules = [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": "30s",
            "labels": {"severity": alert.severity},
            "annotations": {"summary": alert.summary},
        }
        for alert in topology.alerts
    ]
    interval = f"{topology.scrape_seconds}s"
    settings = {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "scrape_configs": jobs,
        "rule_files": ["rules.yml"],
    }
    groups = {"groups": [{"name": topology.name, "rules": rules}]}
    (scratch / "rules.yml").write_text(json.dumps(groups), encoding="utf-8")
    (scratch / "prometheus.yml").write_text(json.dumps(settings), encoding="utf-8")
    return [
        "prometheus",
        f"--config.file={scratch}/prometheus.yml",
        f"--storage.tsdb.path={scratch}/prometheus",
        f"--web.listen-address=127.0.0.1:{ports['prometheus']}",
    ]
