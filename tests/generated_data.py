"""The data of the `generated` fixture. Its failures are fixed, since tests name them."""

from openrca_inspect.synth import synthesize

FAILURES = {
    "Bank": [
        "Mysql02,high CPU usage,2021-03-04 02:34:00",
        "MG02,JVM Out of Memory (OOM) Heap,2021-03-04 07:47:00",
        "MG02,high JVM CPU load,2021-03-05 17:34:00",
        "IG01,high disk space usage,2021-03-05 18:52:00",
    ],
    "Telecom": [
        "docker_004,CPU fault,2020-04-11 00:17:00",
        "os_013,network loss,2020-04-11 00:33:00",
        "db_013,db connection limit,2020-04-20 00:20:00",
        "os_011,network delay,2020-04-20 04:21:00",
    ],
    "Market/cloudbed-1": [
        "frontend-2,container network packet corruption,2022-03-20 08:07:09",
        "paymentservice-0,container CPU load,2022-03-20 22:04:23",
        "cartservice-0,container memory load,2022-03-21 20:07:46",
        "currencyservice,container packet loss,2022-03-21 22:38:32",
    ],
    "Market/cloudbed-2": [
        "node-6,node memory consumption,2022-03-20 06:40:01",
        "currencyservice-2,container CPU load,2022-03-20 08:46:54",
        "productcatalogservice,container packet loss,2022-03-21 10:49:19",
        "node-4,node CPU spike,2022-03-21 21:49:17",
    ],
}


def write_generated(folder):
    """Write the data within the folder, and return its path."""
    record = folder / "failures.csv"
    for system, failures in FAILURES.items():
        lines = ["component,reason,datetime,level,timestamp", *(f"{row},," for row in failures)]
        record.write_text("\n".join(lines), encoding="utf-8")
        synthesize(folder / "data", system, record=record, size="tiny", realism="clean")
    return folder / "data"
