"""Which of the candidates that are in trouble at one time may be the effect of which other."""

from collections.abc import Sequence

from openrca_inspect.evidence.candidates import NEARLY_AS_STRONG, Candidate, Clue
from openrca_inspect.evidence.dependencies import Graph
from openrca_inspect.evidence.kpi_labels import measure_of
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.topics import FAILURES, RESOURCES
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.vocabulary import is_proxy

# In log odds. A candidate below this explains nothing.
_FAINT = -2
# A callee's delay explains a caller's if it reaches this share of it. One request makes few calls.
_MUCH_OF_A_DELAY = 0.25
# A deploy this shortly before a caller's trouble is a better suspect than a callee that looks well.
_RIGHT_BEFORE = 2 * MINUTE


def link(candidates: Sequence[Candidate], graph: Graph, topology: Topology) -> None:
    """Set each one's `follows` and `victims`. They come with the strongest first."""
    credible = [candidate for candidate in candidates if candidate.alone > _FAINT]
    for effect in candidates:
        meanwhile = [
            other
            for other in credible
            if other.component != effect.component and _may_follow(effect, other)
        ]
        wholes = (other for other in meanwhile if covers(other, effect, topology))
        causes = (other for other in meanwhile if _explains(other, effect, graph))
        guesses = (other for other in meanwhile if _may_explain(other, effect, graph))
        for choices in (wholes, causes, guesses):
            possible = (other for other in choices if effect not in _chain(other))
            effect.follows = effect.follows or next(possible, None)
    for effect in candidates:
        if effect.follows:
            effect.follows = _chain(effect)[-1]
            effect.follows.victims.append(effect)


def _may_follow(effect: Candidate, cause: Candidate) -> bool:
    """A resource may run out long after it began to. Errors and delays are passed on at once."""
    if cause.has_own_fault:
        return effect.is_during(cause)
    return abs(effect.onset - cause.onset) <= max(effect.slack, cause.slack)


def _chain(candidate: Candidate) -> list[Candidate]:
    """The candidate, its cause, the cause of that, and so on."""
    return [candidate, *(_chain(candidate.follows) if candidate.follows else ())]


def covers(other: Candidate, candidate: Candidate, topology: Topology) -> bool:
    """Whether the two are one fault seen at two levels, and the other is the level to name."""
    if other.alone <= candidate.alone - NEARLY_AS_STRONG:
        return False
    for outer, inner in ((other, candidate), (candidate, other)):
        if topology.service_of.get(inner.component) == outer.component:
            # A caller names the service that it calls, and cannot know which pod answers.
            is_services = outer.alone >= inner.alone - 1 and not _is_only_accused(outer)
            return is_services == (outer is other)
        if outer.component in map(topology.node_of.get, topology.within(inner.component)):
            # A busy pod shows on its node. A busy node shows on many of its pods, or on none.
            is_shared = any(clue.component != outer.component for clue in outer.strong)
            is_nodes = is_shared or (outer.lead.is_named and inner.lead.topic not in RESOURCES)
            return is_nodes == (outer is other)
    return False


def _explains(cause: Candidate, effect: Candidate, graph: Graph) -> bool:
    """Errors and delays spread to callers. Only a lack of work spreads to callees."""
    is_called = bool(graph.path(effect.component, cause.component))
    is_calling = bool(graph.path(cause.component, effect.component))
    if is_called == is_calling:
        return False
    if is_calling:
        return _is_starved(effect, cause) or _is_wrongly_accused(effect, cause)
    if _is_starved(cause, effect) or _is_wrongly_accused(cause, effect):
        return False
    if cause.is_dead and (cause.alone > 0 or cause.end >= effect.end - effect.slack):
        return True
    if effect.has_own_fault or effect.lead.topic == "own time":
        return False
    # Steps go missing on both sides of a fault.
    if all(clue.topic in ("missing lines", "missing spans") for clue in cause.plain):
        return False
    is_plain = cause.alone > min(effect.alone - NEARLY_AS_STRONG, 0)
    is_accused = any(clue.is_hearsay and clue.component == effect.component for clue in cause.plain)
    return (is_plain or is_accused) and _is_slow_enough(cause, effect)


def _is_starved(callee: Candidate, caller: Candidate) -> bool:
    """A component that gets no requests writes no lines and no spans, and is still alive."""
    is_idle = all(
        (clue.kind != "metric" and clue.topic == "silent") or clue.topic == "traffic"
        for clue in callee.plain
    )
    has_own_errors = not caller.complains and any(
        clue.topic in FAILURES and clue.kind != "metric" and clue.source for clue in caller.plain
    )
    return is_idle and (caller.is_dead or has_own_errors)


def _is_wrongly_accused(callee: Candidate, caller: Candidate) -> bool:
    """Calls also go wrong at the caller's end, while the callee itself shows nothing."""
    if all(clue.is_one_sided for clue in callee.plain):
        return not any(_is_own_harm(clue) and clue.score > _FAINT for clue in callee.clues)
    is_just_deployed = caller.deploy and caller.onset - caller.deploy.time <= _RIGHT_BEFORE
    return _is_only_accused(callee) and bool(caller.has_own_fault or is_just_deployed)


def _is_own_harm(clue: Clue) -> bool:
    return clue.worsens and not (clue.is_one_sided or clue.is_hearsay) and clue.topic != "network"


def _is_only_accused(candidate: Candidate) -> bool:
    return all(clue.is_hearsay for clue in candidate.plain)


def _is_slow_enough(cause: Candidate, effect: Candidate) -> bool:
    """Delays can be compared only in KPIs of one name, which share a unit."""
    if any(clue.topic != "latency" for clue in cause.plain):
        return True
    delays = [
        abs(own.height / other.height)
        for own in cause.clues
        for other in effect.strong
        if own.topic == "latency" and measure_of(own.name) == measure_of(other.name)
    ]
    return not delays or max(delays) >= _MUCH_OF_A_DELAY


def _may_explain(cause: Candidate, effect: Candidate, graph: Graph) -> bool:
    """Where no edge is known, the one that is more like a cause is taken to be called."""
    if cause.alone <= 0 or effect.has_own_fault:
        return False
    if graph.path(cause.component, effect.component) or graph.path(
        effect.component, cause.component
    ):
        return False
    if graph.is_mapped(cause.component) and graph.is_mapped(effect.component):
        return False
    return _likeness_to_a_cause(cause, graph) > _likeness_to_a_cause(effect, graph)


def _likeness_to_a_cause(candidate: Candidate, graph: Graph) -> tuple[bool, ...]:
    # A store calls nobody, so a timeout or a refusal in its log is its own.
    is_store = candidate.component in graph.programs.stores
    return (
        candidate.has_own_fault,
        not (is_proxy(candidate.component) or candidate.component in graph.programs.proxies),
        is_store or not candidate.complains,
        bool(candidate.deploy),
        is_store,
    )
