"""Runs a command beside a one-node cluster that has namespaces of its own and no way out.

    python -m tests.live_cluster pytest tests/live_k8s.py

It needs root, cgroup v1, Docker, ip, nft, containerd with ctr, the CNI plugins in $CNI_PATH, and
Kubernetes' own programs. Everything that it starts ends with the command.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster import ControlPlane

CGROUP = "openrca-live-cluster"
NODE = "127.0.0.1"
PAUSE_IMAGE = "openrca-inspect-pause:1"
# A stand-in for kube-proxy. `plugin` is where a test puts its stand-in for a network plugin.
RULES = """
table ip cluster {
  chain services {
    type nat hook prerouting priority dstnat
    ip daddr 10.96.0.1 tcp dport 443 dnat to 127.0.0.1:%d
  }
  chain plugin {
    type filter hook prerouting priority raw
  }
}
"""


def sh(script, **options):
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True, text=True, **options)


def load_image(name):
    """What a push and a pull would do."""
    sh(f"docker save {name} | ctr --namespace k8s.io images import - >/dev/null")


def outside():
    folder = Path(tempfile.mkdtemp(prefix="cluster-"))
    groups = [tasks.parent / CGROUP for tasks in Path("/sys/fs/cgroup").glob("*/cgroup.procs")]
    try:
        for group in groups:
            group.mkdir(exist_ok=True)
        spaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        # A shell is the first process, to collect the orphans.
        again = ["bash", "-c", '"$@"; exit', "-", sys.executable, "-m", "tests.live_cluster"]
        variables = os.environ | {"OPENRCA_LIVE_CLUSTER": str(folder)}
        command = ["unshare", *spaces, *again, *sys.argv[1:]]
        return subprocess.run(command, env=variables, check=False).returncode
    finally:
        for group in groups:
            for path, _, _ in os.walk(group, topdown=False):
                Path(path).rmdir()
        shutil.rmtree(folder)


def inside(folder):
    sh(f"""
        # The kubelet would change settings of the whole machine's, so it gets copies to change.
        for name in kernel vm; do mount --bind -o ro /proc/sys/$name /proc/sys/$name; done
        for path in /proc/sys/{{kernel/panic*,kernel/keys/root*,vm/panic*,vm/overcommit_memory}}; do
            copy=$(mktemp -p {folder}) && cat $path >$copy && mount --bind $copy $path
        done
        # These programs have fixed paths in them.
        for path in /run /var/lib /var/log; do
            mkdir -p {folder}/private$path
            mount --bind {folder}/private$path $path
        done
        mount --make-rshared /
        ip link set lo up
        echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
    """)
    with ControlPlane(folder) as plane:
        os.environ["KUBECONFIG"] = str(plane.kubeconfig)
        sh("nft -f -", input=RULES % plane.port)
        shared = (f"--kubeconfig={plane.kubeconfig}", "--secure-port=0", "--leader-elect=false")
        plane.spawn("kube-scheduler", *shared)
        plane.spawn("kube-controller-manager", *shared, f"--root-ca-file={folder}/server.crt")
        plane.spawn("containerd", "--config", containerd_config(folder))
        pause = 'FROM python:3.11-slim\nENTRYPOINT ["sleep", "infinity"]'
        sh(f"docker build --quiet --tag {PAUSE_IMAGE} - >/dev/null", input=pause)
        load_image(PAUSE_IMAGE)
        plane.spawn(
            "kubelet",
            f"--config={kubelet_config(folder)}",
            f"--kubeconfig={plane.kubeconfig}",
            f"--hostname-override={NODE}",
        )
        plane.wait_until("wait", "--for=condition=Ready", f"node/{NODE}")
        return subprocess.run(sys.argv[1:], check=False).returncode


def containerd_config(folder):
    network = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.97.0.0/24"}}
    network["ipam"]["routes"] = [{"dst": "10.96.0.0/24"}]
    (folder / "cni").mkdir()
    (folder / "cni" / "pods.conf").write_text(
        json.dumps({"cniVersion": "0.4.0", "name": "pods", **network}), encoding="utf-8"
    )
    path = folder / "containerd.toml"
    path.write_text(
        f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        stream_server_address = "127.0.0.1"
        # When the machine's memory runs out, no pod is to outrank its other programs.
        restrict_oom_score_adj = true
        cni.conf_dir = "{folder}/cni"
        cni.bin_dir = "{os.environ.get("CNI_PATH", "/usr/lib/cni")}"
        """,
        encoding="utf-8",
    )
    return path


def kubelet_config(folder):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "healthzPort": 0,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupRoot": f"/{CGROUP}",
        "podPidsLimit": 512,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }
    path = folder / "kubelet.json"
    path.write_text(json.dumps(config), encoding="utf-8")
    return path


if __name__ == "__main__":
    given = os.environ.get("OPENRCA_LIVE_CLUSTER")
    sys.exit(inside(Path(given)) if given else outside())
