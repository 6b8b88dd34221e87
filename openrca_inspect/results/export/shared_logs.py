"""Copies of logs that can be sent to others."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

from inspect_ai.log import read_eval_log, write_eval_log

from openrca_inspect.results.export.shared_fields import Json, SharedFields, pick
from openrca_inspect.results.reading.log_files import read_header, reading
from openrca_inspect.results.reading.redaction import Redactor

_ATTACHMENT = re.compile(r"attachment://(\w+)")


def copy_redacted(log: Path, copy: Path) -> None:
    """Write the log as an .eval file, which is a ZIP of JSON files, one sample at a time."""
    header = read_header(log)
    redactor = Redactor(header)
    fields = SharedFields(header, redactor)
    archive = log
    if log.suffix != ".eval":
        archive = copy.with_suffix(".whole.eval")
        with reading(log):
            whole = read_eval_log(log)
        write_eval_log(whole, archive)
    with reading(log):
        old = zipfile.ZipFile(archive)
    with old, zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        # A sample that was written again is in the archive twice.
        for name in dict.fromkeys(old.namelist()):
            with reading(log):
                shared = _shared_part(name, json.loads(old.read(name)), fields, redactor)
            if shared is not None:
                new.writestr(name, json.dumps(shared, separators=(",", ":")))
    if archive != log:
        archive.unlink()


def _shared_part(name: str, content: Any, fields: SharedFields, redactor: Redactor) -> Any:
    """What a bundle holds of one file of the archive. `None` leaves it out."""
    if name in {"header.json", "_journal/start.json"}:
        return pick(_with_edits_applied(content), fields.header)
    if name == "summaries.json" or name.startswith("_journal/summaries/"):
        return redactor.sample(pick(content, fields.summary), {})
    if name.startswith("samples/"):
        sample = pick(content, fields.sample)
        sample["attachments"] = _attachments_of(sample, content.get("attachments") or {})
        return redactor.sample(sample, content)
    return None


def _with_edits_applied(header: Json) -> Json:
    """The list of edits, with their authors, is left out, and Inspect would undo them."""
    edited = {key: header[key] for key in ("tags", "metadata") if header.get("log_updates")}
    return header | {"eval": header["eval"] | edited}


def _attachments_of(sample: Json, attachments: dict[str, str]) -> dict[str, str]:
    """Inspect stores long texts apart, also those of the fields that are left out."""
    used = set(_ATTACHMENT.findall(json.dumps(sample)))
    return {key: text for key, text in attachments.items() if key in used}
