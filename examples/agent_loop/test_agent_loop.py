"""Your own agent loop, on a model that answers 429: does it wait, and keep its place?

`Loop` stands for your code. Any client will do that can be given a base URL.
"""

import json
import subprocess
import time

import httpx
import pytest

from ebo_faults import ok
from pytest_ebo import http_error, say, shell


class Loop:
    """The smallest useful agent: ask the model, run its commands, and ask again."""

    def __init__(self, base_url, sleep=time.sleep, retries=3):
        self.url = f"{base_url}/v1/chat/completions"
        self.sleep = sleep
        self.retries = retries

    def run(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        while calls := (reply := self.ask(messages)).get("tool_calls"):
            messages += [reply, *map(self.perform, calls)]
        return reply["content"]

    def ask(self, messages):
        for attempt in range(self.retries + 1):
            response = httpx.post(self.url, json={"model": "any", "messages": messages})
            if response.status_code != 429 or attempt == self.retries:
                break
            self.sleep(float(response.headers.get("retry-after", 2**attempt)))
        return response.raise_for_status().json()["choices"][0]["message"]

    def perform(self, call):
        command = json.loads(call["function"]["arguments"])["command"]
        output = subprocess.getoutput(command)
        return {"role": "tool", "tool_call_id": call["id"], "content": output}


def test_it_waits_as_told_and_does_not_run_a_tool_again(model, faults):
    faults.command("gh").on("issue", "create", ...).sequence(ok("#7"))
    model.script(
        http_error(429, retry_after=20),
        shell("gh issue create --title Bug"),
        http_error(429, retry_after=5),
        say("Filed #7."),
    )
    waits = []

    assert Loop(model.url, sleep=waits.append).run("File the bug.") == "Filed #7."

    assert waits == [20, 5]
    assert len(faults.calls("gh")) == 1
    assert model.requests[3] == model.requests[2]
    assert model.requests[3]["messages"][-1]["content"] == "#7"


def test_it_backs_off_and_then_gives_up(model):
    model.script(*[http_error(429)] * 4)
    waits = []

    with pytest.raises(httpx.HTTPStatusError, match="429"):
        Loop(model.url, sleep=waits.append).run("File the bug.")

    assert waits == [1, 2, 4]
