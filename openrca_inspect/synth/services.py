"""Tables with a row per service and minute. They can show that something is wrong, not what."""

import numpy as np

from openrca_inspect.synth.day import Day, traffic, wander
from openrca_inspect.synth.profile import ServicesProfile
from openrca_inspect.synth.rows import Flags, Floats, fill, padded, pick, shuffled
from openrca_inspect.systems.description import Table

_REQUESTS_PER_MINUTE = 60
_MISSED_PROBABILITY = 0.03
_BAD_MINUTE_PROBABILITY = 0.02
_SLOWDOWN_WHEN_ALL_FAULTY = 12
_ERRORS_WHEN_ALL_FAULTY = 0.3
_ROW_BYTES = 50


def service_bytes(day: Day, profile: ServicesProfile) -> int:
    """About what the table takes."""
    return _ROW_BYTES * len(profile.services) * int(_minutes_written(day).sum())


def service_rows(day: Day, table: Table, profile: ServicesProfile) -> memoryview:
    """The table's rows. Arrays have a row for each service and a column for each minute."""
    rng = day.rng(table.path)
    fault_rng = day.rng(table.path, "errors")
    noise = day.realism.noise
    harm = _harm(day, profile, rng)
    services, minutes = harm.shape

    load = traffic(day.minutes) * np.exp(0.25 * noise * wander(rng, minutes, 8))
    popularity = day.lasting_rng(table.path).lognormal(0, 0.6 * noise, (services, 1))
    requests = 1 + rng.poisson(_REQUESTS_PER_MINUTE * popularity * load)
    successes = fault_rng.binomial(requests, 1 - _ERRORS_WHEN_ALL_FAULTY * harm**2)
    slowness = np.exp(0.3 * noise * wander(rng, minutes, 15))
    slowness = slowness * rng.lognormal(0, 0.3 * noise, harm.shape)
    slowness *= 1 + _SLOWDOWN_WHEN_ALL_FAULTY * harm

    is_written = np.tile(_minutes_written(day), (services, 1))
    if day.realism.is_restless:
        is_written &= rng.random(harm.shape) >= _MISSED_PROBABILITY
    service, at = np.nonzero(is_written)
    requests = requests[is_written]
    successes = successes[is_written]
    response_time = profile.response_time * (1 + service / 4) * slowness[is_written]
    fields = {
        "time": day.stamps(table, day.minutes[at] * 60),
        "service": pick(list(profile.services), service),
        "requests": requests,
        "successes": successes,
        "success_share": padded((successes / requests).round(4), len("1.0000")),
        "success_percent": padded((100 * successes / requests).round(2), len("100.00")),
        "response_time": padded(response_time.round(3), len("10000.000")),
    }
    return shuffled([fill(day.row_template(table, profile.cells), fields, len(at), rng)], rng)


def _harm(day: Day, profile: ServicesProfile, rng: np.random.Generator) -> Floats:
    """From 0 for a healthy service to 1 for one whose hosts all have the strongest fault."""
    servers = [set(day.site.select(on)) for on in profile.services.values()]
    harm = np.zeros((len(servers), len(day.minutes)))
    if day.realism.is_restless:
        is_bad_minute = rng.random(harm.shape) < _BAD_MINUTE_PROBABILITY
        harm += is_bad_minute * rng.random(harm.shape) ** 2
    for fault in day.faults:
        faulty = set(day.site.with_guests(fault.hosts))
        faulty_share = np.array([[len(hosts & faulty) / len(hosts)] for hosts in servers])
        # Squared, because healthy hosts take over from a few faulty ones.
        felt = faulty_share**2 * (0.1 + 0.9 * fault.strength) * fault.covers(day.minutes * 60)
        np.maximum(harm, felt, out=harm)
    return harm


def _minutes_written(day: Day) -> Flags:
    if day.site.is_thin:
        return day.nearest(1)
    return np.ones(len(day.minutes), bool)
