"""The handbook example's collection, made from `documents/`, and the help that a small model needs."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from agentsite.knowledge import documents, folders
from agentsite.knowledge.models import Collection
from runtime import Context, Knowledge
from runtime.models.base import ModelRequest, ModelResponse
from runtime.parts import FunctionCall
from runtime.tools.knowledge import MARKS, sources_in

COLLECTION = "sample-handbook"
FOLDER = Path(__file__).with_name("documents")

search_handbook = Knowledge(
    COLLECTION,
    name="search_handbook",
    description="The staff handbook: time off, expenses, security.",
    limit=2,
)


async def search_first(ctx: Context, request: ModelRequest) -> ModelResponse | None:
    """Left to choose, a small model answers without searching, and makes the answer up."""
    if request.messages[-1].role == "user":
        return ModelResponse([FunctionCall(search_handbook.name, {"query": ctx.request})])
    request.tools = ()
    return None


async def name_passages(ctx: Context, response: ModelResponse) -> str | None:
    """A small model seldom copies a mark, so its reply gets those of the passages that it was shown."""
    if not response.text or MARKS.search(response.text):
        return None
    turn = (event for event in ctx.session.events if event.invocation_id == ctx.invocation_id)
    if marks := [source.mark for event in turn for source, _ in sources_in(event)]:
        return f"{response.text}\n\nPassages found: {' '.join(marks)}"
    return "I found nothing about that in the handbook."


@transaction.atomic
def add_collection(**kwargs: Any) -> None:
    if settings.AGENTSITE_EXAMPLES:
        defaults = {"description": search_handbook.about, "everyone": True}
        collection, is_new = Collection.objects.get_or_create(defaults, name=COLLECTION)
        if is_new:
            folders.sync(collection, FOLDER, folders.files_in(FOLDER))
            while documents.read_next(collection, "utf-8"):  # to guess it would load 27 MB of models
                pass
