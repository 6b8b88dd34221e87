"""How `inspect view` lists a log's samples."""

from inspect_ai.viewer import ViewerConfig


def viewer_config() -> ViewerConfig:
    return ViewerConfig()
