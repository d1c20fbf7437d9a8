from typing import Any


class Error(Exception):
    """`field` names the part of the input that is at fault, such as "messages[1].role", or is empty."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class BatchError(Error):
    """Some inputs of a list failed. The rest have run, and `results` has a result or an Error for each."""

    def __init__(self, message: str, field: str = "", results: list[Any] | None = None) -> None:
        super().__init__(message, field)
        self.results = results or []
