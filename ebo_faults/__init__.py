"""Mock CLIs and MCP servers that fail on cue, and a ledger of what was called."""

from ebo_faults.calls import Call
from ebo_faults.errors import FaultsError, LedgerError, PlanError, ServingError, UnexpectedCalls
from ebo_faults.plan import Plan
from ebo_faults.steps import Step, crash, fail, garbage, hang, ok, real

__all__ = [
    "Call",
    "FaultsError",
    "LedgerError",
    "Plan",
    "PlanError",
    "ServingError",
    "Step",
    "UnexpectedCalls",
    "crash",
    "fail",
    "garbage",
    "hang",
    "ok",
    "real",
]
