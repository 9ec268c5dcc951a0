from runtime.models.base import ModelRequest


def add_instruction(request: ModelRequest, section: str) -> None:
    """Append a section after the placeholders were filled, so that braces in it stay as they are."""
    request.instruction = "\n\n".join(filter(None, [request.instruction, section]))
