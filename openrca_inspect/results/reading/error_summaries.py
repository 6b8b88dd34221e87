"""Saying what kind of error a log holds, without quoting it.

An error can hold anything that a server or a program printed, such as a key that the log records
nowhere else. So a summary is made only of a class's name, an HTTP status and the sentences below.
"""

import re

# Inspect logs these as the errors of samples that Ctrl-C, or another sample's error, stopped.
INTERRUPTED = ("CancelledError(", "Cancelled(", "KeyboardInterrupt(")
WITHHELD = "The message is only in the original log."

_CLASS = re.compile(
    r"(?:^RetryError\(.{0,80}? raised |^An error occurred \(|^)"
    r"([A-Z][A-Za-z]{0,40}(?:Error|Exception|Timeout))[(:>)]"
)
_STATUS = re.compile(r"(?:^|Error code:|HTTP|[Ss]tatus(?:[ _]code)?[:=]?) ?([45]\d\d)\b")
_START_LENGTH = 200
# Each with what a message of that kind starts with or says early on. The first match counts.
_CAUSES = {
    "The API key was refused.": r"^The API key was refused",
    "The account has no credit left.": r"^The account has no credit",
    "A request is larger than the account's rate limit.": r"^Your account allows",
    "The model was not found.": r"^The model was not found",
    "Several samples in a row had an error.": r"^\d+ samples in a row",
    "The sandbox was killed, probably for memory.": r"^SandboxFault\(.*(?:machine|from outside)",
    "The model's server refused the request.": r"^RequestRefused\(",
    "The model's server sent no reply.": r"^ServerFault\(",
    "The sandbox broke.": r"^SandboxFault\(",
    "The evidence engine failed.": r"^EngineFault\(",
    "The telemetry is missing or cannot be read.": r"^MissingTelemetry\(",
    "A limit ended the sample before its sandbox was ready.": r"^A limit ended this sample",
    "--max-tokens leaves no room for a prompt.": r"^--max-tokens leaves no room",
    "The sandbox failed its check. See the trial's agent/setup-fault.txt.": r"^HealthcheckError:",
    "No answer reached the verifier, or it failed.": r"^RewardFileNotFoundError:",
    "The sandbox did not start.": r"No services started|Failed to (?:build|start) docker",
    "The server could not be reached.": r"APIConnectionError|^Connection error",
}


def summarise_error(message: str) -> str:
    """What can be shared of an error's message. A summary is its own summary."""
    for interruption in INTERRUPTED:
        if message.startswith(interruption):
            return f"{interruption})"
    if message.startswith("ModelGenerateError("):
        # Inspect puts the whole request before the cause.
        message = message.partition(r"\n}\n\n")[2] or message
    start = message[:_START_LENGTH]
    parts = []
    if named := _CLASS.match(start):
        parts.append(f"{named[1]}:")
    for cause, pattern in _CAUSES.items():
        if cause in start or re.search(pattern, start):
            parts.append(cause)
            break
    if status := _STATUS.search(start):
        parts.append(f"The server answered with HTTP {status[1]}.")
    return " ".join([*parts, WITHHELD])
