"""Which components are stores or proxies, going by the KPI `NAME_up` of a program's exporter."""

import re
from collections import defaultdict
from collections.abc import Iterable

from openrca_inspect.evidence.kpi_labels import measure_of
from openrca_inspect.evidence.panel import Panel

# For each store, how the errors of its usual clients name it.
_STORES = {
    "pg_up": r"postgres|psycopg|asyncpg|npgsql|\bpq:",
    "mysql_up": r"mysql|mariadb",
    "mongodb_up": r"mongo",
    "redis_up": r"redis(?!tr|cov|pl|patch)|jedis",
    "memcached_up": r"memcache",
}
_PROXIES = ("nginx_up", "haproxy_up")


class Programs:
    def __init__(self, panels: Iterable[Panel]) -> None:
        self._components: dict[str, set[str]] = defaultdict(set)
        for panel in panels:
            checks = panel.rows[panel.rows["topic"] == "down"]
            for component, name in zip(checks["component"], checks["name"], strict=True):
                self._components[measure_of(name)].add(component)
        self.stores = {name for check in _STORES for name in self._components[check]}
        self.proxies = {name for check in _PROXIES for name in self._components[check]}

    def store_named_by(self, error: str) -> str | None:
        """The store whose program or client the error names, if only one runs that program."""
        for check, pattern in _STORES.items():
            if len(self._components[check]) == 1 and re.search(pattern, error, re.IGNORECASE):
                return next(iter(self._components[check]))
        return None
