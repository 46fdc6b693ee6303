"""The JSON Schemas of a bundle's files. `python -m pytest_ebo.evidence.schema DIR` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from pytest_ebo.evidence.encoding import Document
from pytest_ebo.evidence.events import Event
from pytest_ebo.evidence.journal import Entry
from pytest_ebo.evidence.manifest import Manifest
from pytest_ebo.evidence.qualification import CaptureReport
from pytest_ebo.evidence.sharing.rewrite import ExportRecord
from pytest_ebo.evidence.tree import Outcome

_DOCUMENTS: dict[str, type[Document]] = {
    "manifest": Manifest,
    "record": Entry,
    "event": Event,
    "report": CaptureReport,
    "tree": Outcome,
    "export": ExportRecord,
}


def json_schemas() -> dict[str, dict[str, Any]]:
    """Each schema, by the name of its file in contracts/bundle-v1/."""
    dialect = {"$schema": GenerateJsonSchema.schema_dialect}
    return {
        f"{name}.schema.json": dialect | d.model_json_schema() for name, d in _DOCUMENTS.items()
    }


if __name__ == "__main__":
    for file_name, schema in json_schemas().items():
        Path(sys.argv[1], file_name).write_text(json.dumps(schema, indent=2) + "\n")
