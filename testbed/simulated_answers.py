"""Answers of a simulated model, scored without an eval."""

import random
from datetime import datetime, timedelta

from inspect_ai.log import EvalSample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score

from openrca_inspect.cases.cases import Case
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.scoring.explain import explain, summarise
from openrca_inspect.scoring.grading import outcome
from openrca_inspect.scoring.verdict import judge


def simulated_answer(case: Case, skill: float, chance: random.Random) -> str:
    ease = skill * 2 * random.Random(case.window).random()
    description = case.system.description
    predictions = [{} for _ in range(case.question.failures)]
    for point in case.question.criteria:
        if chance.random() < ease:
            value = point.label
        elif point.element == "time":
            slip = timedelta(minutes=chance.choice([-12, -7, -3, 2, 3, 5, 9]))
            value = str(datetime.fromisoformat(point.label) + slip)
        elif point.element == "reason":
            value = chance.choice(description.reasons).name
        else:
            value = chance.choice(chance.choice(list(description.components.values())))
        predictions[point.failure][point.element] = value
    answer = write_answer(predictions * (2 if chance.random() < 0.03 else 1))
    return chance.choices([answer, answer.replace('"', "'"), "I cannot tell."], [90, 7, 3])[0]


def scored(sample: EvalSample, case: Case, answer: str) -> EvalSample:
    verdict = judge(answer, case.question.scoring_points)
    why = outcome(verdict.official, verdict.tolerant)
    score = Score(
        value=verdict.values,
        answer=summarise(verdict.reading),
        explanation=explain(why, verdict.official, verdict.tolerant),
        metadata={
            "outcome": why,
            "forced_answer": True,
            "readings": verdict.readings,
            **verdict.details,
        },
    )
    output = ModelOutput.from_content("mock", answer)
    return sample.model_copy(update={"scores": {"openrca_score": score}, "output": output})
