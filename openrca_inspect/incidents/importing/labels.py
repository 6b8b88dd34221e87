"""What labels, attributes and columns say about where a row comes from."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

# By their folded names, likeliest first.
_ROLES = {
    "service": "servicename service k8sdeploymentname k8sstatefulsetname k8sdaemonsetname "
    "appkubernetesioname app appname application applicationname deployment svc "
    "kubedeployment kubestatefulset kubedaemonset "
    "destinationworkload containerlabelcomdockercomposeservice composeservice syslogidentifier",
    "pod": "k8spodname exportedpod pod podname kubernetespodname containerlabeliokubernetespodname",
    "node": "k8snodename node nodename kubernetesnode kubernetesiohostname hostname hosthostname "
    "kubenode host server machine machinename",
    "instance": "instance",
    "job": "exportedjob job",
    "other": "cmdbid component componentname containername container k8scontainername systemdunit",
}
_NAMES = {role: names.split() for role, names in _ROLES.items()}
_SCOPES = {
    "namespace": "k8snamespacename namespace namespacename kubernetesnamespace "
    "kubernetesnamespacename kubenamespace podnamespace containerlabeliokubernetespodnamespace "
    "containerlabelcomdockercomposeproject composeproject orchestratornamespace",
    "cluster": "k8sclustername cluster clustername kubeclustername k8scluster kubernetescluster "
    "orchestratorclustername clusterid",
    "environment": "deploymentenvironmentname deploymentenvironment serviceenvironment "
    "environment env",
    "group": "servicenamespace",
}
_SCOPE_NAMES = {part: names.split() for part, names in _SCOPES.items()}
SCOPING = frozenset(name for names in _SCOPE_NAMES.values() for name in names)
IDENTIFYING = SCOPING | {name for names in _NAMES.values() for name in names}
INCIDENTAL = IDENTIFYING - {*_NAMES["other"]} | {
    *("id", "uid", "image", "endpoint", "metricspath"),
    *("prometheus", "prometheusreplica", "podtemplatehash", "containerid", "otelscopename"),
    *("otelscopeversion", "otelscopeschemaurl", "serviceinstanceid"),
}
"""They describe the scrape. In a KPI's name, they would keep it from matching its peers'."""
OTLP_SCOPE = "otel_scope_"
"""How the labels begin of the library that records a metric. Two may use one name."""
EXACT = "__component__"
"""A label whose value is the component, whatever the others say."""
# These report on others, so their own names are those of no component.
_EXPORTER = re.compile(
    r"kubelet|kube-state-metrics|cadvisor|node[-_]exporter|^kubernetes-|^nodes?$"
)
_NO_NAME = re.compile(r"unknown_service(:.*)?|OTLPResourceNoServiceName|POD")
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_POD = re.compile(rf"(.+?)(?:-{_RANDOM}{{6,10}})?-{_RANDOM}{{5}}")
_CONTAINER_ID = re.compile(r"[0-9a-f]{12}")
_LONGEST_NAME = 200


class Scope(NamedTuple):
    """Where a name is unique."""

    namespace: str = ""
    cluster: str = ""
    environment: str = ""
    group: str = ""
    """OpenTelemetry's namespace of a service, which need not be that of Kubernetes."""
    given: str = ""
    """The parts that flags gave."""

    def __bool__(self) -> bool:
        return any(self)


class Origin(NamedTuple):
    chosen: str = ""
    service: str = ""
    pod: str = ""
    node: str = ""
    instance: str = ""
    job: str = ""
    other: str = ""
    fallback: str = ""
    """The name to use if there is no other: that of the file, or --name."""
    legend: str = ""
    """A column's heading, which may name a component, a KPI or both."""
    is_of_all_pods: bool = False
    """As a Deployment's count of replicas is. It is no reason to give up the pods' names."""
    scope: Scope = Scope()


@lru_cache(maxsize=4096)
def fold(label: str) -> str:
    """`k8s.pod.name`, `k8s_pod_name` and `K8s Pod Name` are one label."""
    return re.sub(r"[\W_]+", "", label).casefold()


def origin_of(labels: Mapping[str, str], wanted: str | None) -> Origin:
    """`wanted` is --component: a role, or else a label."""
    folded = {fold(label): value for label, value in labels.items() if value and label != EXACT}
    # A pod that cAdvisor reports on is a pod, even if it is an exporter's.
    may_be_exporter = {"service", "job"} | (set() if "image" in folded else {"pod", "other"})
    found = {}
    for role, names in _NAMES.items():
        values = filter(None, (_name(folded[name]) for name in names if name in folded))
        own = (text for text in values if not (role in may_be_exporter and _EXPORTER.search(text)))
        found[role] = next(own, "")
    is_reported = bool(found["service"] and _EXPORTER.search(folded.get("job", "")))
    if is_reported:
        # The address is the exporter's, and not that of a replica.
        found["instance"] = ""
    # Both OpenTelemetry and Promtail write a job as namespace/name.
    found["job"] = found["job"].rpartition("/")[2]
    if "image" in folded and not found["pod"]:
        found["other"] = found["other"] or _name(folded.get("name", ""))
    is_container = service_of_pod(found["node"]) or _CONTAINER_ID.fullmatch(found["node"])
    if is_container and found["service"] and not {"k8snodename", "node"} & {*folded}:
        # Within a container, the host's name is the container's own.
        found["node"] = ""
    chosen = labels.get(EXACT, "")
    if wanted and wanted != "service":
        chosen = found.get(wanted) or folded.get(fold(wanted)) or chosen
    is_of_all_pods = is_reported and not found["pod"]
    return Origin(clean(chosen), **found, is_of_all_pods=is_of_all_pods, scope=Scope())


def scope_of(labels: Mapping[str, str], origin: Origin) -> Scope:
    folded = {fold(label): value for label, value in labels.items() if value}
    found = {
        part: next(filter(None, map(folded.get, names)), "") for part, names in _SCOPE_NAMES.items()
    }
    # Prometheus gives `namespace` to what it scrapes, which may report on others.
    is_exported = "exportedpod" in folded or "exportedjob" in folded
    if origin.service and origin.service == folded.get("destinationworkload"):
        found["namespace"] = folded.get("destinationworkloadnamespace", found["namespace"])
    elif is_exported or ("exportednamespace" in folded and origin.is_of_all_pods):
        found["namespace"] = folded.get("exportednamespace", folded.get("k8snamespacename", ""))
    prefix, _, job = folded.get("exportedjob", folded.get("job", "")).rpartition("/")
    if not (found["namespace"] or found["group"]) and origin.service in ("", job):
        found["group"] = prefix
    # EKS writes a cluster as an ARN that ends in its name.
    found["cluster"] = found["cluster"].rpartition(":cluster/")[2]
    return Scope(**{part: clean(value).lower() for part, value in found.items()})


def service_of_pod(pod: str) -> str:
    """Going by the suffixes that Kubernetes gives the pods of a Deployment or DaemonSet."""
    match = _POD.fullmatch(pod)
    return match[1] if match else ""


def clean(name: str) -> str:
    """A name that can be a candidate, which no quote, backslash or line break may be in."""
    return "".join(
        c if c.isprintable() and c not in '"\\' else " " for c in name[:_LONGEST_NAME]
    ).strip()


def _name(value: str) -> str:
    return "" if _NO_NAME.fullmatch(value) else clean(value)
