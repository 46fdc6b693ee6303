"""The model APIs that the endpoint speaks, one to a file."""

from pytest_ebo.model.wire.anthropic import Messages
from pytest_ebo.model.wire.base import Wire
from pytest_ebo.model.wire.chat import ChatCompletions
from pytest_ebo.model.wire.responses import Responses

WIRES: tuple[Wire, ...] = (Messages(), Responses(), ChatCompletions())
