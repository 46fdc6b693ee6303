"""A measured figure and its target."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One line of the table. Without a limit, it is there for reference."""

    subject: str
    value: float
    basis: str = ""
    """The measurements that the value comes from."""
    unit: str = "x"
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        limits = {">=": self.at_least, "<=": self.at_most}
        target = "".join(f"{sign} {n:.3g}" for sign, n in limits.items() if math.isfinite(n))
        verdict = "" if not target else "ok" if self.holds else "MISS"
        value = f"{self.value:.2f}x" if self.unit == "x" else f"{self.value:.0f} {self.unit}"
        return f"{self.subject:<40}{value:>9}  {target:<8}{verdict:<6}{self.basis}".rstrip()


def ratio(
    subject: str,
    seconds: float,
    other: float,
    *,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> Figure:
    """How many times `other` fits into `seconds`."""
    basis = f"{_duration(seconds)} / {_duration(other)}"
    return Figure(subject, seconds / other, basis, at_least=at_least, at_most=at_most)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
