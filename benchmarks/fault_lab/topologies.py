"""The two systems that the lab runs. `shop` is for tuning, and `newsroom` for reporting."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Alert:
    name: str
    expression: str
    severity: str
    summary: str


@dataclass(frozen=True)
class Topology:
    name: str
    nginx: str
    redis: str
    postgres: str
    # The services that nginx passes requests to.
    entries: tuple[str, ...]
    # What each service calls, callers first.
    calls: dict[str, tuple[str, ...]]
    # The share of a service's requests that make each of its calls.
    call_share: float
    requests_a_second: float
    scrape_seconds: int
    # A key of `instruments.STYLES`.
    style: str
    # How long each service waits for a call, in seconds.
    timeouts: dict[str, float]
    alerts: tuple[Alert, ...]
    # Callers and callees, where the caller warns and carries on if the call fails.
    optional_calls: set[tuple[str, str]] = field(default_factory=set)

    @property
    def services(self) -> list[str]:
        return list(self.calls)

    @property
    def depends_on(self) -> dict[str, tuple[str, ...]]:
        return {self.nginx: self.entries, **self.calls}


SHOP = Topology(
    name="shop",
    nginx="nginx",
    redis="redis",
    postgres="postgres",
    entries=("storefront",),
    calls={
        "storefront": ("catalog", "cart", "checkout"),
        "checkout": ("payments", "postgres"),
        "catalog": ("postgres",),
        "cart": ("redis",),
        "payments": (),
    },
    call_share=0.7,
    requests_a_second=2.5,
    scrape_seconds=5,
    style="json",
    timeouts={"storefront": 4, "checkout": 2, "catalog": 2, "cart": 2, "payments": 2},
    alerts=(
        Alert("TargetDown", "up == 0", "critical", "The target cannot be scraped"),
        Alert(
            "HighErrorRate",
            'sum by (job) (rate(http_requests_total{code=~"5.."}[1m]))'
            " / sum by (job) (rate(http_requests_total[1m])) > 0.1",
            "warning",
            "More than 10% of requests fail",
        ),
    ),
)

NEWSROOM = Topology(
    name="newsroom",
    nginx="edge",
    redis="hotkeys",
    postgres="archive",
    entries=("reader", "comments"),
    calls={
        "reader": ("feed",),
        "comments": ("hotkeys", "moderation"),
        "feed": ("ranker",),
        "ranker": ("hotkeys", "profiles"),
        "moderation": ("profiles",),
        "profiles": ("archive",),
    },
    call_share=0.9,
    requests_a_second=2.5,
    scrape_seconds=15,
    style="plain",
    # With one timeout everywhere, the outermost caller gives up first.
    timeouts=dict.fromkeys(("reader", "comments", "feed", "ranker", "moderation", "profiles"), 3),
    alerts=(
        Alert(
            "SlowPages",
            "histogram_quantile(0.9, sum by (job, le) "
            '(rate(http_server_requests_seconds_bucket{job=~"reader|comments"}[1m]))) > 0.5',
            "critical",
            "Readers wait for pages",
        ),
    ),
    optional_calls={("ranker", "hotkeys")},
)

TOPOLOGIES = {topology.name: topology for topology in (SHOP, NEWSROOM)}
