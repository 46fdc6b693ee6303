"""The cap on the tokens that a whole pytest run may spend on live models."""

import threading


class Budget:
    """A running total and its cap. A subclass may keep the total elsewhere."""

    def __init__(self, cap: int | None = None) -> None:
        self.cap = cap
        self._spent = 0
        self._lock = threading.Lock()

    def charge(self, tokens: int) -> int:
        """Add to the total, and return it."""
        with self._lock:
            self._spent += tokens
            return self._spent

    def exhausted(self) -> str | None:
        """Why nothing more may be spent, once that is so."""
        if self.cap is None or (spent := self.charge(0)) < self.cap:
            return None
        return f"The token cap is reached: {spent:,} spent of --ebo-max-tokens={self.cap}."
