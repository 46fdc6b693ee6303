"""Test what a coding agent does when its tools fail."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_ebo.bundles import open_bundle
    from pytest_ebo.errors import BundleError, EboError, RunFailed, SetupError
    from pytest_ebo.evidence.run import Run
    from pytest_ebo.model.script import cut, http_error, mcp, native, say, shell, think, write
    from pytest_ebo.model.standalone import Model
    from pytest_ebo.plugin.agent import Agent

__all__ = [
    "Agent",
    "BundleError",
    "EboError",
    "Model",
    "Run",
    "RunFailed",
    "SetupError",
    "cut",
    "http_error",
    "mcp",
    "native",
    "open_bundle",
    "say",
    "shell",
    "think",
    "write",
]

# Every pytest run imports this package, so a name is loaded only when it is used.
_HOMES = {
    "bundles": ("open_bundle",),
    "errors": ("BundleError", "EboError", "RunFailed", "SetupError"),
    "evidence.run": ("Run",),
    "model.script": ("cut", "http_error", "mcp", "native", "say", "shell", "think", "write"),
    "model.standalone": ("Model",),
    "plugin.agent": ("Agent",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
