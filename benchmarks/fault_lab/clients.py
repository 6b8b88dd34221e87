"""How a service calls another service, Redis or PostgreSQL, each through its usual library.

A library is imported only by the services that use it, since they start many times.
"""

import queue
import random
import time

TABLE = "items"
ROWS = 500
# As in most pools. It makes the services need new connections while they run.
CONNECTION_LIFETIME_SECONDS = 15


class HttpClient:
    def __init__(self, port: int, timeout: float) -> None:
        import urllib3

        self.url = f"http://127.0.0.1:{port}"
        self.pool = urllib3.PoolManager(timeout=timeout, retries=urllib3.Retry(0), maxsize=20)

    def call(self, path: str) -> None:
        response = self.pool.request("GET", self.url + path)
        if response.status >= 500:
            raise OSError(f"{response.status} {response.reason} for url: {self.url}{path}")


class RedisClient:
    def __init__(self, port: int, timeout: float) -> None:
        import redis

        self.redis = redis.Redis("127.0.0.1", port, socket_timeout=timeout, retry=None)

    def call(self, path: str) -> None:
        self.redis.get(path)
        self.redis.set(path, "x" * 100, ex=60)


class PostgresClient:
    def __init__(self, port: int, timeout: float) -> None:
        import psycopg

        self.connect = psycopg.connect
        self.address = postgres_address(port, "app")
        self.options = f"-c statement_timeout={timeout * 1000:.0f}"
        self.idle = queue.SimpleQueue()

    def call(self, path: str) -> None:
        try:
            connection, opened = self.idle.get_nowait()
        except queue.Empty:
            connection = self.connect(self.address, options=self.options, autocommit=True)
            opened = time.monotonic()
        try:
            query = f"UPDATE {TABLE} SET views = views + 1 WHERE id = %s"
            connection.execute(query, [random.randint(1, ROWS)])
        except Exception:
            connection.close()
            raise
        if time.monotonic() - opened < CONNECTION_LIFETIME_SECONDS:
            self.idle.put((connection, opened))
        else:
            connection.close()


def postgres_address(port: int, user: str) -> str:
    return f"postgresql://{user}@127.0.0.1:{port}/postgres?sslmode=disable&connect_timeout=3"


CLIENTS = {"http": HttpClient, "redis": RedisClient, "postgres": PostgresClient}
