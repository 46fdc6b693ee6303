"""The five `ebo.cursor-sdk-config/v1` records."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, StrictBool

from pytest_ebo.capture.child import MAX_FRAME_BYTES
from pytest_ebo.capture.config import ConfigRecord, GraceLimits, Section, WorkspaceOutcome, distinct

SCHEMA_VERSION = "ebo.cursor-sdk-config/v1"
KEY_VARIABLE = "CURSOR_API_KEY"


def _off(value: bool) -> bool:
    if value:
        raise ValueError("the safety policy requires false")
    return value


Name = Annotated[str, Field(pattern=r"^\S+$")]
Names = Annotated[list[Name], AfterValidator(distinct)]
Off = Annotated[StrictBool, AfterValidator(_off)]


class Selection(Section):
    id: Name


class Model(ConfigRecord):
    schema_version = SCHEMA_VERSION
    kind = "model"
    provider: Literal["cursor"]
    model: Selection

    def model_id(self) -> str:
        return self.model.id


class Adapter(ConfigRecord):
    schema_version = SCHEMA_VERSION
    kind = "harness"
    adapter: Literal["cursor-sdk"]
    sdk_version: Literal["1.0.31"]


class Limits(GraceLimits):
    schema_version = SCHEMA_VERSION
    max_native_record_bytes: PositiveInt = MAX_FRAME_BYTES


class Sandbox(Section):
    enabled: bool


class ToolPolicy(ConfigRecord):
    """Nothing that bears on safety has a default here: a record must spell it out."""

    schema_version = SCHEMA_VERSION
    kind = "native-tool-policy"
    tools: Names
    disallowed_tools: Names = Field(default_factory=list)
    sandbox: Sandbox
    setting_sources: list[str] = Field(max_length=0)
    auto_review: Off
    enable_agent_retries: Off

    def options(self) -> dict[str, Any]:
        return {"sandbox": self.sandbox.enabled}

    def offers(self, tool: str) -> bool:
        return tool in self.tools and tool not in self.disallowed_tools


class CaptureProfile(ConfigRecord):
    schema_version = SCHEMA_VERSION
    kind = "capture-profile"
    native_otlp: Literal["unsupported"]
    workspace_outcome: WorkspaceOutcome = Field(default_factory=WorkspaceOutcome)

    def options(self) -> dict[str, Any]:
        return {"exclusions": self.workspace_outcome.exclusions()}


RECORDS = (Model, Adapter, Limits, ToolPolicy, CaptureProfile)
