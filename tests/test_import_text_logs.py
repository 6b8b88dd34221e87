"""Logs as text, as their programs write them and as Docker and Kubernetes hand them over."""

import json
import os
from pathlib import Path

import pytest

from tests.import_support import T, fields, imported, rows, saved

AT = "2026-03-02T14:00:00"
STAMP = f"{AT}.250000000Z"
UTC = "--timezone=UTC"
PANIC = ["panic: nil map", "", "goroutine 7 [running]:", "main.save()", "\t/app/store.go:41 +0x1d"]
TRACEBACK = ["Traceback (most recent call last):", '  File "a.py", line 1', "OSError: refused"]


def entries(*columns):
    """Each with its milliseconds after `T`."""
    return [(int(at) - T * 1000, *rest) for at, *rest in rows("logs", "timestamp", *columns)]


LINES = [
    ("2026-03-02 14:00:00,250 - shop - ERROR - no", "ERROR", "shop - ERROR - no"),
    ("[2026-03-02 14:00:00,250] WARNING in app: no", "WARNING", "WARNING in app: no"),
    ("2026-03-02 14:00:00.250 | ERROR    | a:b:1 - no", "ERROR", "ERROR    | a:b:1 - no"),
    ("[2026-03-02 15:00:00.25 +0100] [7] [INFO] up", "INFO", "[7] [INFO] up"),
    (f"{AT}.250Z  WARN 1 --- [main] a.B : no", "WARN", "WARN 1 --- [main] a.B : no"),
    (f"[{AT},250][INFO ][o.e.n.Node] up", "INFO", "[INFO ][o.e.n.Node] up"),
    (
        "INFO  [main] 2026-03-02 14:00:00,250 A.java:1 - up",
        "INFO",
        "INFO  [main] A.java:1 - up",
    ),
    ("02-Mar-2026 14:00:00.250 SEVERE [main] no", "SEVERE", "SEVERE [main] no"),
    ("2026/03/02 14:00:00.250000 POST sent", "", "POST sent"),
    (f"{AT}.250+0000\terror\ta.go:1\tno", "error", "error\ta.go:1\tno"),
    (f"{AT}.250Z WRN slow", "WARN", "WRN slow"),
    (f"{AT}.250Z [E] no", "ERROR", "[E] no"),
    (f"E, [{AT}.250000 #7] ERROR -- : no", "ERROR", "E, #7] ERROR -- : no"),
    ("E0302 14:00:00.250000       1 sync.go:41] no", "ERROR", "no"),
    ("E20260302 14:00:00.250000 1 sync.cc:41] no", "ERROR", "no"),
    ("1.77246000025e+09\tERROR\tsetup\tno", "ERROR", "ERROR\tsetup\tno"),
    (f"{STAMP} fail: Shop.Cart[13] no", "ERROR", "fail: Shop.Cart[13] no"),
    ("1:M 02 Mar 2026 14:00:00.250 # Out of memory", "WARN", "Out of memory"),
    ("2026-03-02 14:00:00.250 UTC [7] LOG:  no ERROR", "LOG", "[7] LOG:  no ERROR"),
    ("2026-03-02 17:00:00.250 +03 [7] a@b FATAL:  no", "FATAL", "[7] a@b FATAL:  no"),
    ("2026/03/02 14:00:00.25 [crit] 7#7: *1 no", "CRITICAL", "[crit] 7#7: *1 no"),
    ("[Mon Mar 02 14:00:00.250000 2026] [core:error] no", "error", "[core:error] no"),
    (f"{AT}.250000Z 0 [Warning] [MY-1] no", "Warning", "0 [Warning] [MY-1] no"),
    (f'time="{AT}.25Z" level=error msg="no \\"a\\"" err=EOF', "error", 'no "a" EOF'),
    (f"level=warn ts={AT}.25Z caller=a.go:1 msg=slow", "warn", "slow"),
    (f"\x1b[2m{AT}.25Z\x1b[0m \x1b[31mERROR\x1b[0m no", "ERROR", "ERROR no"),
    ("cart.worker: 2026-03-02 14:00:00.25 ERROR no", "ERROR", "cart.worker ERROR no"),
    (f"{T}.250 ERROR no", "ERROR", "ERROR no"),
    ("14:00:00.250 [main] ERROR a.B - no", "ERROR", "[main] ERROR a.B - no"),
    ("Mar  2 14:00:00.250 error: no", "error", "error: no"),
    ("Mar  2 14:00:00.250 ERROR db: no", "ERROR", "ERROR db: no"),
]


def test_a_time_and_then_text():
    files = (saved(f"c{n}.log", line, line) for n, (line, _, _) in enumerate(LINES))
    imported(*files, UTC, "--date=2026-03-02")
    expected = [(250, f"c{n}", level, text) for n, (_, level, text) in enumerate(LINES)]
    assert entries("component", "level", "text") == [row for row in expected for _ in range(2)]


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("Mar  2 14:00:00 vm sshd[7]: closed", ""),
        ("<11>Mar  2 14:00:00 vm sshd[7]: closed", "ERROR"),
        (f"{AT}.000000+00:00 vm sshd[7]: closed", ""),
        (f"<12>1 {AT}Z vm sshd 7 - - closed", "WARN"),
    ],
)
def test_syslog_names_its_program(line, level):
    imported(saved("syslog", line), UTC, "--date=2026-03-01")
    assert entries("component", "level", "text") == [(0, "sshd", level, "closed")]
    assert fields() == [{"pid": 7, "written_by": "vm"}]


def test_two_words_and_a_colon_are_no_syslog():
    imported(saved("cart.log", f"{AT}Z cannot connect: refused", f"{AT}Z ERROR pool[1]: full"))
    assert rows("logs", "component") == [("cart",)] * 2


@pytest.mark.parametrize("before", ["", "shop.example:443 "])
def test_an_access_log(before):
    line = '10.0.0.9 - al [02/Mar/2026:15:00:00 +0100] "GET /a?b=1 HTTP/1.1" 502 157 "-" "x \\"y"'
    junk = '::1 - - [02/Mar/2026:14:00:01 +0000] "\\x16\\x03" 400 -'
    imported(saved("web.log", before + line, junk))
    assert entries("level", "text") == [
        (0, "ERROR", "GET /a?b=1 HTTP/1.1 502"),
        (1000, "", "\\x16\\x03 400"),
    ]
    request = {"client": "10.0.0.9", "method": "GET", "path": "/a?b=1", "status": 502, "bytes": 157}
    assert fields()[0].items() >= (request | {"user": "al"}).items()


def test_a_web_servers_files_are_one_component():
    request = '::1 - - [02/Mar/2026:14:00:00 +0000] "GET / HTTP/1.1" 200 1'
    Path("apache2").mkdir()
    imported(
        saved("nginx-access.log", request),
        saved("nginx-error.log", f"{AT}Z [error] no"),
        saved("apache2/access.log.1", request),
        saved("user-access.log", f"{AT}Z granted"),
    )
    assert rows("logs", "component") == [("nginx",), ("nginx",), ("apache2",), ("user-access",)]


def test_a_line_with_no_time_belongs_to_the_entry_before():
    java = ["java.io.IOException: no", "\tat a.B(B.java:1)", "Caused by: due 2020-01-01 00:00:00"]
    lines = [f"{AT}Z ERROR a", *TRACEBACK, f"{AT}Z WARN b", *java, f"{AT}Z c", '{"a": 1}', *PANIC]
    imported(saved("cart.log", *lines))
    assert rows("logs", "level", "text") == [
        ("ERROR", "\n".join(["ERROR a", *TRACEBACK])),
        ("WARN", "\n".join(["WARN b", *java])),
        ("ERROR", "\n".join(["c", '{"a": 1}', *PANIC])),
    ]


@pytest.mark.parametrize(("stack", "level"), [(PANIC, "FATAL"), (TRACEBACK, "ERROR")])
def test_a_crash_between_lines_of_json_is_an_entry_of_their_component(stack, level):
    served = {"level": "info", "service": "cart", "msg": "served"}
    said = imported(saved("a.log", served | {"ts": T}, *stack, served | {"ts": T + 9}))
    assert entries("component", "level", "text") == [
        (0, "cart", "info", "served"),
        (0, "cart", level, "\n".join(stack)),
        (9000, "cart", "info", "served"),
    ]
    assert "Warning" not in said


def test_a_crash_is_no_part_of_a_routine_entry():
    imported(saved("cart.log", f"{AT}Z INFO served", *PANIC))
    assert entries("level", "text") == [(0, "INFO", "INFO served"), (0, "FATAL", "\n".join(PANIC))]


def test_lines_before_the_first_time_are_kept():
    said = imported(saved("db.log", "Hello, world", "  in /data", f"{AT},000Z ready"))
    assert entries("text") == [(0, "Hello, world\n  in /data"), (0, "ready")]
    assert "before its first time are kept" in said


def test_an_endless_entry_is_split_and_not_cut():
    dump = [f"  row {number:0>95}" for number in range(1000)]
    said = imported(saved("cart.log", f"{AT}Z dump", *dump))
    assert "\n".join(text for (text,) in rows("logs", "text")).split("\n") == ["dump", *dump]
    assert "Warning" not in said


@pytest.mark.parametrize(
    ("wrap", "component"),
    [
        (lambda line: f"{STAMP} {line}", "cart"),
        (lambda line: f"{STAMP} stderr F {line}", "cart"),
        (lambda line: f"[pod/pay-0/app] {STAMP} {line}", "pay-0"),
        (lambda line: f"pay-1  | {STAMP} {line}", "pay"),
        (lambda line: {"log": f"{line}\n", "stream": "stdout", "time": STAMP}, "cart"),
    ],
    ids=["kubectl", "CRI", "prefix", "compose", "json-file"],
)
def test_what_a_runtime_puts_around_lines(wrap, component):
    structured = json.dumps({"level": "warn", "msg": "slow", "peer": "db"})
    lines = ["up", structured, "2026-03-02 09:00:00 ERROR no", *TRACEBACK, " INFO ok", *PANIC]
    imported(saved("cart.log", *map(wrap, lines)))
    assert entries("component", "level", "text") == [
        (250, component, "", "up"),
        (250, component, "warn", "slow"),
        (250, component, "ERROR", "\n".join(["ERROR no", *TRACEBACK])),
        (250, component, "INFO", " INFO ok"),
        (250, component, "FATAL", "\n".join(PANIC)),
    ]
    assert fields()[1]["peer"] == "db"


def test_a_nodes_file_names_its_pod_and_has_long_lines_in_parts():
    folder = Path(f"pods/shop_cart-0_{'a' * 32}/app")
    folder.mkdir(parents=True)
    saved(folder / "0.log", f'{STAMP} stdout P {{"msg": "he', f'{STAMP} stdout F llo"}}')
    imported("pods")
    assert rows("logs", "component", "text") == [("cart-0", "hello")]


def test_docker_repeats_its_stamp_within_a_long_line():
    imported(saved("cart.log", f"{STAMP} {'a' * 2**14}{STAMP} end"))
    assert rows("logs", "text") == [("a" * 2**14 + "end",)]


def test_compose_keeps_its_containers_lines_apart():
    said = imported(
        saved(
            "all.log",
            f"cart-1  | {AT}Z ERROR no",
            f'db-1    | {{"ts": {T + 5}, "msg": "ready"}}',
            "cart-1  |   at a.B",
            "quiet-1 | hello",
            "cart-1 exited with code 137",
        )
    )
    assert entries("component", "text") == [
        (0, "cart", "ERROR no\n  at a.B"),
        (5000, "cart", "cart-1 exited with code 137"),
        (5000, "db", "ready"),
    ]
    assert said.startswith("Warning: all.log: Skipped lines with no time")
    assert "--timestamps: 1, such as hello" in said


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("2026-03-02 14:00:00 up", "--timezone"),
        ("2026-03-02 14:00:00 CET [1] LOG:  up", "--timezone"),
        ("Mar  2 14:00:00 vm cron[1]: up", "--date YYYY"),
        ("I0302 14:00:00.000000 1 a.go:1] up", "--date YYYY"),
        ("14:00:00.000 INFO up", "--date YYYY-MM-DD, and their zone with --timezone"),
        ("26/03/02 14:00:00 INFO up", "--date-order ymd"),
        ("03/02/2026 14:00:00Z INFO up", "--date-order dmy or mdy"),
        ("INFO up", "--timestamps"),
    ],
)
def test_an_ambiguous_time_stops_the_import_and_names_the_flag(line, flag):
    os.utime(saved("a.log", line), (T + 100 * 86400,) * 2)
    assert flag in imported("a.log", *([UTC] if flag == "--date YYYY" else []), code=1)
    assert not Path("out").exists()


def test_a_year_comes_from_a_recent_saving_and_moves_on_with_the_lines():
    lines = ("Dec 31 23:59:59 vm a[1]: old", "Mar  2 14:00:00 vm a[1]: new")
    os.utime(saved("syslog", *lines), (T + 86400,) * 2)
    assert "They end in 2026" in imported("syslog", UTC)
    assert rows("logs", "timestamp") == [("1767225599000",), (f"{T}000",)]


def test_a_clock_alone_moves_on_at_midnight():
    imported(saved("a.log", "23:59:59 INFO a", "14:00:00 INFO b"), UTC, "--date=2026-03-01")
    assert entries() == [(-14 * 3600_000 - 1000,), (0,)]


def test_a_short_year_may_come_first():
    imported(saved("spark.log", "26/03/02 14:00:00 INFO up"), UTC, "--date-order=ymd")
    assert entries() == [(0,)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_log_as_windows_saves_it(encoding):
    Path("a.log").write_bytes(f"{AT}Z né\r\n  more\r\n".encode(encoding))
    imported("a.log")
    assert rows("logs", "text") == [("n\\xe9\n  more" if encoding == "latin-1" else "né\n  more",)]


@pytest.mark.parametrize(
    "lines", [("when\thost\tcpu", f"{AT}Z\ta\t5"), ("host | time | cpu", f"a | {AT}Z | 5")]
)
def test_a_table_is_no_text_log(lines):
    imported(saved("a.txt", *lines))
    assert (rows("metrics", "value"), rows("logs", "text")) == ([("5.0",)], [])


def test_notes_on_the_incident_are_no_log():
    said = imported(saved("notes.txt", f"{AT}Z paged", f"{AT}Z Root cause: cart"), code=1)
    assert "names a root cause" in said


def test_stern_names_each_lines_pod():
    imported(saved("all.log", f"cart-0 app {STAMP} served", f"pay-0 app {STAMP} ERROR no"))
    assert rows("logs", "component", "text") == [("cart-0", "served"), ("pay-0", "ERROR no")]


@pytest.mark.parametrize(
    ("said", "duration"),
    [
        ("HTTP GET /a responded 502 in 9.5 ms", {"duration": "9.5 ms"}),
        ("done (took=9ms, status=502)", {"took": "9ms"}),
        ("done [status=502] [call=f(x)]", {"call": "f(x)"}),
        ('"GET /a HTTP/1.1" 502 UF 0 91 30 - "-"', {"duration_ms": 30}),
        ('lb a:1 b:2 0.000 9.5 0.000 502 - 3 6 "GET http://a/ HTTP/1.1"', {"request_time": 9.5}),
    ],
)
def test_a_failed_request_in_text_is_an_error(said, duration):
    imported(saved("a.log", f"{AT}Z {said}"))
    assert rows("logs", "level") == [("ERROR",)]
    assert fields()[0].items() >= (duration | {"status": 502}).items()
