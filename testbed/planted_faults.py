"""Scripted models that commit faults on purpose, and remember which."""

import json
import random
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from inspect_ai import eval as run_eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model

import openrca_inspect
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.systems.description import select_systems

SYSTEMS = "Bank,Telecom,Market/cloudbed-1"
SOLVERS = ("analyst", "rca_agent", "investigator")
# Spelt out here, so that the script does not ask the code under test.
WRONG_NAMES = {
    "victim": {"Tomcat.*|Mysql.*|Redis.*|MG.*": "IG01", "db_00[379]": "docker_001"},
    "sibling": {
        r"(Tomcat|MG|IG|apache|Mysql|Redis)0[2-4]": r"\g<1>01",
        r"(\w+service)-[12]": r"\1-0",
        "node-[2-6]": "node-1",
    },
    "parent": {r"([a-z]+service|frontend)2?-\d": r"\1", "docker_00[15]": "os_017"},
    "child": {"[a-z]+service|frontend": r"\g<0>-1", "os_018": "docker_002"},
    "other_component": {".*": "the load balancer"},
}
SLIPS = {"minutes_off": 4, "other_time": 14, "time_zone": -480}
FILES = {
    "metrics": "metric/metric_container",
    "traces": "trace/trace_span",
    "logs": "log/log_service",
}
TOOLS = {"metrics": "show_series", "traces": "show_calls", "logs": "show_logs"}
BROKEN_CELLS = ("{}['value']", "pd.Timestamp('soon')", "for x in", "pd.read_csv('absent.csv')")


@dataclass
class Script:
    answer: str = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    faults: set[str] = field(default_factory=set)


def plant_answer(case, chance):
    """Only a question about one failure gets faults."""
    predictions = [{} for _ in range(case.question.failures)]
    for point in case.question.criteria:
        predictions[point.failure][point.element] = point.label
    said, faults = predictions[0], set()
    if len(predictions) == 1 and "component" in said:
        if chance.random() < 0.6:
            options = {
                fault: match.expand(name)
                for fault, names in WRONG_NAMES.items()
                for pattern, name in names.items()
                if (match := re.fullmatch(pattern, said["component"]))
            }
            faults.add(fault := chance.choice(list(options)))
            said["component"] = options[fault]
        elif "reason" in said and chance.random() < 0.6:
            others = set(case.system.description.reason_names) - {said["reason"]}
            said["reason"] = min(others)
            faults.add("wrong_reason")
    if len(predictions) == 1 and "time" in said and chance.random() < 0.7:
        faults.add(fault := chance.choice(list(SLIPS)))
        time = datetime.fromisoformat(said["time"]) + timedelta(minutes=SLIPS[fault])
        said["time"] = str(time)
        if not -60 <= (time - case.window_start.replace(tzinfo=None)).total_seconds() <= 31 * 60:
            faults.add("outside_window")
    return Script(write_answer(predictions), faults=faults)


def plant(case, solver):
    chance = random.Random(f"{solver} {case.id}")
    script = plant_answer(case, chance)
    kinds = [kind for kind in FILES if kind != "logs" or case.system.name != "Telecom"]
    opened = [kind for kind in kinds if chance.random() < 0.6]
    script.faults |= {f"no_{kind}" for kind in kinds if kind not in opened}
    script.faults |= {"one_kind"} if len(opened) == 1 else set()
    names = case.system.description.component_names
    if solver == "investigator":
        script.calls = [(TOOLS[kind], {"component": names[-1]}) for kind in opened]
        broken = "show_calls", {"component": "qqqq-77"}
    else:
        folder = f"{{DATA_DIR}}/{case.system.name}/telemetry/{case.day}"
        cells = [f"candidates = {names}\ncandidates", "# Next, trace_span.csv\n1"]
        cells += [f"len(pd.read_csv(f'{folder}/{FILES[kind]}.csv'))" for kind in opened]
        cells += _plant_culprit(case, script, chance)
        script.calls = [("python", {"code": cell}) for cell in cells]
        broken = "python", {"code": chance.choice(BROKEN_CELLS)}
    if script.calls and chance.random() < 0.25:
        script.calls.append(script.calls[-1])
        script.faults.add("repeated_call")
    if chance.random() < 0.3:
        script.calls.append(broken)
        script.faults.add("failed_call")
    return script


def _plant_culprit(case, script, chance):
    culprits = [point.label for point in case.question.criteria if point.element == "component"]
    # A service's name is in that of its pod.
    if not culprits or culprits[0] in script.answer:
        return []
    is_shown = chance.random() < 0.5
    script.faults.add("culprit_ignored" if is_shown else "culprit_unseen")
    return [f"print({culprits[0][::-1]!r}[::-1])"] if is_shown else []


def _model(reply):
    def output(messages, *_):
        said = reply(messages)
        is_call = isinstance(said, tuple)
        made = ModelOutput.for_tool_call if is_call else ModelOutput.from_content
        result = made("mock", *(said if is_call else [said]))
        result.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return result

    return get_model("mockllm/model", custom_outputs=output, memoize=False)


def _execute(messages):
    asked = messages[-1].text
    if "The cell's output" in asked:
        return "It ran."
    return f"```python\n{asked.partition('Instruction: ')[2].partition('<end>')[0] or 2}\n```"


def run_planted(data, solver, log_dir, systems=SYSTEMS):
    """The log's path, and each case's faults."""
    cases = [case for system in select_systems(systems) for case in read_cases(data, system)]
    scripts = {case.question.instruction: plant(case, solver) for case in cases}
    assert len(scripts) == len(cases)

    def reply(messages):
        asked = next(message.text for message in messages if message.role == "user")
        script = next(scripts[question] for question in scripts if question in asked)
        turn = sum(message.role == "assistant" for message in messages)
        call = script.calls[turn] if turn < len(script.calls) else None
        if solver != "rca_agent" or turn > len(script.calls):
            return call or script.answer
        instruction = f"{call[1]['code']}<end>" if call else ""
        return json.dumps({"analysis": "", "completed": not call, "instruction": instruction})

    (log,) = run_eval(
        "openrca_inspect/openrca",
        task_args={"data_dir": str(data), "sandbox": "local", "systems": systems},
        solver=getattr(openrca_inspect, solver)(),
        model=_model(reply),
        model_roles={"executor": _model(_execute)} if solver == "rca_agent" else None,
        log_dir=str(log_dir),
        max_samples=2,
        display="none",
        log_level="error",
    )
    assert log.status == "success", log.error
    return Path(log.location), {
        case.id: scripts[case.question.instruction].faults for case in cases
    }


def compare(findings, faults, solver):
    """For each rule, the cases where it was planted and those where it was found."""
    # The investigator's cards show names that the script does not choose.
    rules = [rule for rule in RULES if solver != "investigator" or "culprit" not in rule]
    return {
        rule: ({case for case in faults if rule in faults[case]}, set(findings.get(rule, ())))
        for rule in rules
    }
