"""Edit and Regenerate. Both send a turn's messages again, in a fork from just before that turn."""

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from agentsite.chat import history
from agentsite.chat.views.base import Request, go_to, typed, view
from agentsite.rendering.cards import Card
from agentsite.turns import actions
from runtime.events import Event
from runtime.parts import File, FunctionCall


@view("GET", "POST")
def redo(request: Request, pk: int, seq: int) -> HttpResponse:
    """GET gives the form to edit message `seq`. POST forks, unless there are writes it has not named yet."""
    *before, message = _messages_until(request, pk, seq)
    is_edit = request.method == "GET" or "text" in request.POST
    text = typed(request, "text") if "text" in request.POST else message.text
    with transaction.atomic():
        writes = actions.effects_from(request.user, pk, message.invocation_id)
        if request.method == "GET" or not {call.id for call in writes} <= set(request.POST.getlist("known")):
            cards = [Card(id=call.id, call=FunctionCall(call.tool, call.args), row=call) for call in writes]
            return render(request, "chat/redo.html", {"is_edit": is_edit, "text": text, "writes": cards})
        actions.cancel(request.user, pk)  # or a call that waits here could be approved beside its double
        fork = actions.fork(request.user, pk, before_turn=message.invocation_id)
        for event, words in [*((event, event.text) for event in before), (message, text)]:
            files = [part for part in event.content if isinstance(part, File)]
            actions.send(request.user, fork.pk, words, files=files)
    return go_to(fork)


def _messages_until(request: Request, pk: int, seq: int) -> list[Event]:
    last_seq = actions.own_session(request.user, pk).last_seq
    messages = list(filter(history.is_own_message, history.turn_until(pk, min(seq, last_seq))))
    if not messages or messages[-1].seq != seq:
        raise actions.NotFound(_("There is no such message of yours."))
    return messages
