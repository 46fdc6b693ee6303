"""The `cursor` harness: a local Cursor agent, through the vendor's Python client and its bridge."""

from collections.abc import Iterator, Mapping

from pytest_ebo.capture.attempt import Attempt
from pytest_ebo.capture.config import Config
from pytest_ebo.capture.harness import Diagnosis, Harness, Runtime
from pytest_ebo.capture.route import Credential
from pytest_ebo.errors import SetupError
from pytest_ebo.evidence.events import Event
from pytest_ebo.evidence.manifest import Terminal
from pytest_ebo.evidence.profile import (
    AVAILABLE,
    Capability,
    Hidden,
    Profile,
    partial,
    unsupported,
)
from pytest_ebo.evidence.projection import Journals
from pytest_ebo.evidence.qualification import Gap
from pytest_ebo.harnesses.cursor import installation, mapping, store
from pytest_ebo.harnesses.cursor.records import KEY_VARIABLE, RECORDS

_NO_ENDPOINT = "Cursor has no custom model endpoint"
_NO_OPTION = unsupported("the SDK has no such option")
_NO_SETTINGS = unsupported("the safety policy loads no setting sources")

PROFILE = Profile(
    id="cursor/v1",
    capabilities={
        **dict.fromkeys(("message", "tool", "usage", "runtime", "outcome"), AVAILABLE),
        "context": partial("summaries and nested updates are kept, not reconstructed"),
        "delegation": partial("the task tool is kept, with no lifecycle of its subagent"),
        "artifact": unsupported("a tool's name shows intent; the workspace outcome shows changes"),
        "parentage": partial("agent, run and call ids only"),
        "time": partial("messages carry no time, only the order in which they came"),
        **dict.fromkeys(("live", "commands", "follow_ups"), AVAILABLE),
        "mcp": partial("only with sandbox=False, as the sandbox refuses every MCP call"),
        **dict.fromkeys(("script", "cassette"), unsupported(_NO_ENDPOINT)),
        **dict.fromkeys(("max_turns", "tool_timeout", "retries"), _NO_OPTION),
        **dict.fromkeys(("skills", "project_config"), _NO_SETTINGS),
        "sandbox": partial("the SDK's own policy, which refuses whatever would need approval"),
        "containment": unsupported("the SDK's sandbox policy is no OS or container boundary"),
        "telemetry": unsupported("the SDK has no OTLP option for a run"),
        "enterprise_telemetry": Capability(
            status="not-checked",
            reason="a team's export runs on Cursor's servers, with no verified link to a run",
        ),
    },
    required=("session", "store"),
    hidden=(
        Hidden(where={"type": "thinking"}, remove=("text",)),
        Hidden(where={"type": "thinking-delta"}, remove=("text",)),
        Hidden(where={"type": "thinkingMessage"}, remove=("message",)),
        # A subagent's steps; and checkpoints, which hold the whole conversation, with their key.
        Hidden(remove=("thinkingMessage", "dataBase64", "blobEncryptionKey")),
    ),
    pieces=(
        Hidden(where={"type": "assistant"}, remove=("message.content.text",)),
        Hidden(where={"type": "shell-output-delta"}, remove=("event",)),
        Hidden(where={"type": "partial-tool-call"}, remove=("toolCall",)),
    ),
    id_fields=(
        *("agentId", "agent_id", "runId", "run_id", "activeRunId", "requestId", "request_id"),
        *("callId", "call_id", "modelCallId", "blobId", "rootBlobId"),
    ),
)


class Cursor(Harness):
    name = "cursor"
    profile = PROFILE
    records = RECORDS
    credentials = KEY_VARIABLE

    def runtime(self, config: Config) -> Runtime:
        return installation.find_runtime()

    async def drive(self, attempt: Attempt) -> Terminal:
        from pytest_ebo.harnesses.cursor.driver import drive  # It imports the vendor's package.

        return await drive(attempt)

    def project(self, journals: Journals) -> Iterator[Event | Gap]:
        yield from mapping.project(journals)
        yield from store.reconcile(journals)

    def credential(self, environ: Mapping[str, str], base_url: str | None) -> Credential | None:
        if base_url:
            raise SetupError(f"{_NO_ENDPOINT}; unset EBO_LIVE_CURSOR_BASE_URL")
        key = environ.get(KEY_VARIABLE, "").strip()
        return Credential("api-key", values={KEY_VARIABLE: key}) if key else None

    def diagnose(self) -> Iterator[Diagnosis]:
        return installation.diagnose()
