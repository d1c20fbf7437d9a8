"""Runs GGUF language models.

import quern

model = quern.Model("hf:HuggingFaceTB/SmolLM2-360M-Instruct")
print(model.chat("What is a quern?").text)
"""

from ._errors import BatchError, Error
from ._inputs import ChatOptions, Conversation, Options, Picture, Tool
from ._model import Model
from ._replies import Piece, Reply, TokenLogprob, ToolCall

__all__ = [
    "BatchError",
    "ChatOptions",
    "Conversation",
    "Error",
    "Model",
    "Options",
    "Picture",
    "Piece",
    "Reply",
    "TokenLogprob",
    "Tool",
    "ToolCall",
]
