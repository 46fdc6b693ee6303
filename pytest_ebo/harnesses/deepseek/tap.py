"""Stands between the client and the runtime, and notes what the client would swallow.

    tap.py NOTES MAX_FRAME_BYTES PROGRAM [ARGUMENT ...]

The client drops a line of stdout that is not JSON, stops reading a stream at a byte that is not
UTF-8, and does not say how the runtime ended. The tap passes frames on untouched and adds none.
At the first line that is no frame it ends the client's stream, so that the attempt fails at once.
NOTES gets one JSON object a line, with a `type` and a `value`.

This file is run as a script, so it imports only the standard library.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from io import BufferedIOBase

MAX_LINE_BYTES = 2**14
MAX_NOTED_BYTES = 2**16
# A descendant can hold a stream open after the runtime has gone.
STDOUT_PATIENCE, STDERR_PATIENCE = 1.0, 0.2


class Tap:
    def __init__(self, notes: str, max_frame_bytes: int) -> None:
        self._notes = os.open(notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._max_frame_bytes = max_frame_bytes

    def run(self, argv: list[str]) -> int:
        runtime = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

        def terminate(number: int, _frame: object) -> None:
            self._note("signalled", signal.Signals(number).name)
            runtime.send_signal(number)

        signal.signal(signal.SIGTERM, terminate)
        self._errors = threading.Thread(target=self._pass_stderr, args=[runtime.stderr])
        frames = threading.Thread(target=self._pass_stdout, args=[runtime.stdout])
        self._errors.start()
        frames.start()
        status = runtime.wait()
        self._errors.join(STDERR_PATIENCE)
        frames.join(STDOUT_PATIENCE)
        self._note("exited", status)
        return status if status >= 0 else 128 - status

    def _pass_stdout(self, stdout: BufferedIOBase) -> None:
        while line := stdout.readline(self._max_frame_bytes):
            if flaw := self._flaw(line):
                self._note(flaw, line[:MAX_NOTED_BYTES].decode(errors="surrogateescape"))
                os.close(1)
                break
            _write(1, line)
        while stdout.read1():
            pass

    def _flaw(self, line: bytes) -> str | None:
        """The gap code for a line that the client would not deliver."""
        if not line.endswith(b"\n"):
            return "FRAME_TOO_LARGE" if len(line) == self._max_frame_bytes else "FRAME_TORN"
        with suppress(ValueError, RecursionError):
            frame = json.loads(line.decode())
            if isinstance(frame, dict) and frame.get("jsonrpc") == "2.0":
                return None
        return "FRAME_MALFORMED" if line.strip() else None

    def _pass_stderr(self, stderr: BufferedIOBase) -> None:
        """Whole lines or nothing, so that no secret is cut in two."""
        size = 0
        while line := stderr.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = stderr.readline(MAX_LINE_BYTES)
                line = b"[a line too long to keep]\n"
            text = line.decode(errors="backslashreplace")
            if size <= MAX_NOTED_BYTES:
                size += len(line)
                self._note("stderr" if size <= MAX_NOTED_BYTES else "STDERR_TRUNCATED", text)
            _write(2, text.encode())

    def _note(self, type: str, value: object) -> None:
        _write(self._notes, json.dumps({"type": type, "value": value}).encode() + b"\n")


def _write(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    with suppress(OSError):  # The client has gone; the runtime must still be read.
        while rest:
            rest = rest[os.write(descriptor, rest) :]


if __name__ == "__main__":
    os._exit(Tap(sys.argv[1], int(sys.argv[2])).run(sys.argv[3:]))
