"""The time and memory of importing OTLP lines or text logs, beside parsers that only read them.

    pip install orjson pysimdjson
    python benchmarks/importing.py SCRATCH_DIR [--megabytes 1000] [--signal spans|logs|metrics|text]
        [--batch 100] [--rounds 4]

It needs Linux. Each run is a process of its own, and its start is timed too. The programs take
turns, and the fastest round of each is shown.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

START = 1_772_460_000 * 10**9
SERVICES = 20
PARSERS = {
    "json": "from json import loads",
    "orjson": "from orjson import loads",
    "msgspec": "from msgspec.json import decode as loads",
    "simdjson, building no objects": "import simdjson; loads = simdjson.Parser().parse",
}
LOOP = "import gc, sys; gc.disable()\nfor line in open(sys.argv[1], 'rb', 2**20): loads(line)"

TEXT_LOOP = "import sys\nfor line in open(sys.argv[1]): line.split(' ', 3)"
FRAME = '  File "/app/shop/views.py", line 41, in basket\n    return store.load(user)\n'
TRACEBACK = f"Traceback (most recent call last):\n{FRAME * 5}TimeoutError: timed out"


def attributes(**values: object) -> list[dict]:
    kinds = {int: "intValue", str: "stringValue"}
    return [
        {"key": key.replace("_", "."), "value": {kinds[type(value)]: str(value)}}
        for key, value in values.items()
    ]


def item(signal: str, count: int, chance: random.Random) -> dict:
    """With the attributes that HTTP instrumentation adds."""
    at, route = START + count * 2_000_000, f"/api/items/{count % 20}"
    trace, span = (f"{chance.getrandbits(bits):0{bits // 4}x}" for bits in (128, 64))
    about = attributes(
        http_request_method="GET",
        http_route=route,
        http_response_status_code=200,
        url_scheme="http",
        server_address="shop.internal",
        server_port=8080,
    )
    if signal == "metrics":
        point = {"attributes": about, "timeUnixNano": str(at), "asInt": str(count)}
        total = {"dataPoints": [point], "aggregationTemporality": 2, "isMonotonic": True}
        return {"name": f"requests.{count % 100 // 20}", "sum": total}
    common = {"traceId": trace, "spanId": span, "attributes": about}
    if signal == "logs":
        body = {"stringValue": f"Served {route} to user {chance.randrange(10**6)}"}
        return common | {"timeUnixNano": str(at), "severityText": "INFO", "body": body}
    times = {"startTimeUnixNano": str(at), "endTimeUnixNano": str(at + chance.randrange(10**8))}
    return common | times | {"parentSpanId": trace[:16], "name": route, "kind": 2, "status": {}}


def write_lines(path: Path, signal: str, size: int, batch: int) -> None:
    chance, line = random.Random(0), 0
    with path.open("w", encoding="utf-8") as file:
        while file.tell() < size:
            resource = attributes(service_name=f"service{line % SERVICES}", host_name="n1")
            items = [item(signal, line * batch + number, chance) for number in range(batch)]
            scope = {"logRecords" if signal == "logs" else signal: items}
            group = {"resource": {"attributes": resource}, f"scope{signal.title()}": [scope]}
            print(json.dumps({f"resource{signal.title()}": [group]}, separators=",:"), file=file)
            line += 1


def write_text(path: Path, size: int) -> None:
    """A Python service's log, in which every other line is a request, and one in 200 a stack."""
    chance, count = random.Random(0), 0
    with path.open("w", encoding="utf-8") as file:
        while count % 1000 or file.tell() < size:
            count += 1
            moment = datetime.fromtimestamp(START / 10**9 + count / 500, UTC)
            said = f"Loaded the basket of user {chance.randrange(10**6)} from the session store"
            if count % 2:
                took = chance.randrange(900)
                said = f"request finished path=/items/{count % 20} status=200 duration_ms={took}"
            level = "INFO" if count % 200 else "ERROR"
            stamp = moment.isoformat(" ", "milliseconds").removesuffix("+00:00")
            print(stamp, level, f"[worker-{count % 8}] shop.views:", said, file=file)
            if level == "ERROR":
                print(TRACEBACK, file=file)


def measured(*command: object) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--signal", choices=["spans", "logs", "metrics", "text"], default="spans")
    parser.add_argument("--batch", type=int, default=100, help="spans, logs or points in a line")
    parser.add_argument("--rounds", type=int, default=4)
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    lines = given.scratch / f"{given.signal}-{given.megabytes}-{given.batch}.log"
    folder = given.scratch / "out"
    if not lines.exists() and given.signal == "text":
        write_text(lines, given.megabytes * 10**6)
    elif not lines.exists():
        write_lines(lines, given.signal, given.megabytes * 10**6, given.batch)
    importing = [Path(sys.executable).with_name("openrca"), "import", folder, lines]
    runs = {
        name: [sys.executable, "-c", f"{code}\n{LOOP}", lines] for name, code in PARSERS.items()
    }
    if given.signal == "text":
        runs = {"splitting lines in Python": [sys.executable, "-c", TEXT_LOOP, lines]}
        importing.append("--timezone=UTC")
    runs["openrca import"] = importing
    rounds = []
    for _ in range(given.rounds):
        shutil.rmtree(folder, ignore_errors=True)
        rounds.append({name: measured(*command) for name, command in runs.items()})
    results = {name: min(figures[name] for figures in rounds) for name in runs}
    results["the same again"] = measured(*importing)
    wall, cpu, _ = results["openrca import"]
    for name, (seconds, of_cpu, peak) in results.items():
        print(
            f"{name:30} {seconds:5.1f} s {of_cpu:5.1f} s of CPU {peak:5.0f} MB   "
            f"the import takes {wall / seconds:.1f} times as long, and {cpu / of_cpu:.1f} of CPU"
        )


if __name__ == "__main__":
    main()
