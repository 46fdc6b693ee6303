"""Settling the conditions of an attempt, and refusing those that cannot be met."""

from dataclasses import dataclass, replace

from ebo_faults import Plan
from pytest_ebo.capture.config import Config
from pytest_ebo.capture.harness import Harness, Runtime
from pytest_ebo.capture.request import Request
from pytest_ebo.capture.route import Route
from pytest_ebo.capture.skills import Skill, read_skill
from pytest_ebo.errors import SetupError
from pytest_ebo.evidence.manifest import Setting


@dataclass(frozen=True)
class Conditions:
    """All that is known before an attempt begins."""

    harness: Harness
    runtime: Runtime
    request: Request
    config: Config
    route: Route
    sandbox: bool
    skills: tuple[Skill, ...]

    def setting(self) -> Setting:
        return Setting(
            harness=self.harness.name,
            version=self.runtime.version,
            profile=self.harness.profile,
            model_source=self.route.kind,
            model=self.route.model,
            containment="sandbox" if self.sandbox else "none",
            records=self.config.digests(),
        )


def settle(
    harness: Harness, request: Request, config: Config, route: Route, plan: Plan
) -> Conditions:
    """Raises `SetupError` for whatever the harness cannot do, rather than do less."""
    __tracebackhide__ = True
    needs = [route.kind, *request.needs()]
    needs += ["commands"] * bool(plan.commands) + ["mcp"] * bool(plan.servers)
    needs += ["sandbox"] * bool(request.sandbox)
    for need in needs:
        if not harness.profile.supports(need):
            reason = harness.profile.capability(need).reason
            raise SetupError(f"the {harness.name} harness does not support {need}: {reason}")

    sandbox = route.kind != "script" if request.sandbox is None else request.sandbox
    if sandbox and not harness.profile.supports("sandbox"):
        raise SetupError(
            f"a model writes the commands of this run, and {harness.name} has no sandbox for "
            "them. Pass sandbox=False to run them with your own permissions."
        )

    pinned = config.model_id()
    if pinned and route.model not in (None, pinned):
        raise SetupError(f"the model record pins {pinned!r}, but the run asks for {route.model!r}")
    route = replace(route, model=route.model or pinned)

    skills = tuple(map(read_skill, request.skills))
    if len({skill.name for skill in skills}) < len(skills):
        raise SetupError(f"two skills share a name: {', '.join(skill.name for skill in skills)}")
    return Conditions(harness, harness.runtime(config), request, config, route, sandbox, skills)
