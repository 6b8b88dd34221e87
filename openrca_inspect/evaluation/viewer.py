"""How `inspect view` lists a log's samples."""

from inspect_ai.viewer import (
    SampleScoreView,
    ScoreColorScale,
    TaskSamplesColumn,
    TaskSamplesSort,
    TaskSamplesView,
    ViewerConfig,
)

from openrca_inspect.cases.criteria import ELEMENTS

_SCORES, _LABELS = "openrca_score", "openrca_case"


def viewer_config() -> ViewerConfig:
    shade = ScoreColorScale(palette="good-high", min=0, max=1)
    samples = TaskSamplesView(
        name="Cases",
        # The columns for errors and limits appear by themselves, last, when a log has any.
        columns=[
            TaskSamplesColumn(id="sampleStatus"),
            TaskSamplesColumn(id="sampleId"),
            TaskSamplesColumn(id="epoch"),
            TaskSamplesColumn.score(_LABELS, "system"),
            TaskSamplesColumn.score(_LABELS, "difficulty"),
            TaskSamplesColumn.score(_SCORES, "strict"),
            TaskSamplesColumn.score(_SCORES, "score"),
            TaskSamplesColumn.score(_LABELS, "outcome"),
            TaskSamplesColumn(id="answer"),
            *(TaskSamplesColumn.score(_LABELS, f"label_{element}") for element in ELEMENTS),
            TaskSamplesColumn(id="target", visible=False),
            TaskSamplesColumn(id="input", visible=False),
            TaskSamplesColumn.score(_SCORES, "tolerant_strict"),
            TaskSamplesColumn.score(_SCORES, "tolerant_score"),
        ],
        sort=[TaskSamplesSort(column="sampleId")],
        multiline=False,
        # A column is as wide as its label, so those over long values are long.
        score_labels={
            "system": "Benchmark system",
            "difficulty": "Difficulty",
            "strict": "Strict",
            "score": "Score",
            "outcome": "Outcome of case",
            **{f"label_{element}": f"Label: {element}" for element in ELEMENTS},
            "tolerant_strict": "Tolerant strict",
            "tolerant_score": "Tolerant score",
        },
        score_color_scales={
            "strict": shade,
            "score": shade,
            "outcome": {"correct": "good", "wrong": "bad", "format": "warn", "count": "warn"},
        },
        color_scales_enabled=True,
    )
    # As a grid only five scores fit above a transcript, and no order gives the five that matter.
    header = SampleScoreView(default="chips")
    return ViewerConfig(task_samples_view=samples, sample_score_view=header)
