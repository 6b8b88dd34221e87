"""The tasks. The model `Arguments` declares and checks what they take."""

from inspect_ai import Task, task

from openrca_inspect.evaluation.arguments import Arguments, takes
from openrca_inspect.evaluation.builder import build_task
from openrca_inspect.evaluation.options import OWN


@task
@takes(Arguments, without=["cloudbed"])
def openrca(arguments: Arguments) -> Task:
    """All 335 cases of OpenRCA, or those of the chosen systems.

    Args:
        data_dir: A folder in OpenRCA's layout. An absent or empty one becomes a cache, and your
            own is only read. The default is `$OPENRCA_DATA_DIR`, else the user's cache folder.
        systems: `Bank`, `Telecom`, `Market`, `Market/cloudbed-1` or `Market/cloudbed-2`.
        max_turns: Tool-use turns. After the last, the model is asked for its answer.
        num_examples: The first N cases, or -1 for all.
        difficulty: `easy`, `medium` or `hard`.
        split: `train`, `test` or `all`.
        telemetry: What is pulled and visible: `system` (every day), `day` or `none`. The default
            is `system`, or `day` for the `train` split.
        sandbox: `docker`, `k8s`, or `local`, which has no isolation.
        docker_image: The base that the sandbox image is built on.
        sandbox_data_dir: `DATA_DIR` in a container.
        memory: The memory of one sandbox.
        cpus: The CPUs of one sandbox.
        cell_timeout: The seconds that one tool call may take.
        toolkit: Add `load`, `sql`, `tables` and plots to the `python` tool.
        plots: With the toolkit, return figures as images. Turn it off for a text-only model.
        dataset: The Hugging Face data set to pull from.
        revision: Its commit, branch or tag.
        system_prompt: A file that replaces the system prompt.
        k8s_image: The repository that the image from `openrca k8s image` was pushed to.
        k8s_claim: The claim of the volume that holds the telemetry.
        k8s_runtime_class: The pods' runtime class, such as `gvisor`, if not the cluster's default.
        pilot: Only N cases that stand for those chosen, for `openrca estimate` to project.
        disguise: A seed for other names and dates, so that no answer can be known by heart.
        csv_cache: The disk for sharing reads of large CSV files among samples, or false for none.
    """
    return build_task(None, arguments)


@task
@takes(Arguments, without=["cloudbed"])
def bank(arguments: Arguments) -> Task:
    """The 136 cases of the banking platform. The arguments are those of `openrca`."""
    return build_task("Bank", arguments)


@task
@takes(Arguments, without=["cloudbed"])
def telecom(arguments: Arguments) -> Task:
    """The 51 cases of the telecom database system. The arguments are those of `openrca`."""
    return build_task("Telecom", arguments)


@task
@takes(Arguments)
def market(arguments: Arguments) -> Task:
    """The 148 cases of the online shop, or of `cloudbed` 1 or 2. Otherwise as `openrca`."""
    return build_task("Market", arguments)


@task
@takes(Arguments, without=["cloudbed", "dataset", "revision"])
def custom(arguments: Arguments) -> Task:
    """Your own system, from the folder `data_dir` with its system.toml. Otherwise as `openrca`."""
    return build_task(OWN, arguments)
