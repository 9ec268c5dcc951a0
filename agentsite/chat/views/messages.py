from django.http import HttpResponse
from django.utils.translation import gettext as _

from agentsite.chat.views.base import Request, done, go_to, typed, view
from agentsite.turns import actions
from runtime.checkpoint import SessionKey

MAX_FILES = 10


@view("POST")
def start(request: Request) -> HttpResponse:
    """The message's key is the session's id too, so a repeated request finds what the first one made."""
    app_name, key = request.POST.get("app", ""), request.POST.get("key", "").strip()
    try:
        session = actions.create_session(request.user, app_name, key)
    except actions.Conflict:
        session = actions.own_session(request.user, SessionKey(app_name, request.user.username, key))
        _send(request, session.pk)
        return go_to(session)
    try:
        _send(request, session.pk)
    except actions.Refused:
        actions.delete_session(request.user, session.pk)
        raise
    return go_to(session)


@view("POST")
def send(request: Request, pk: int) -> HttpResponse:
    _send(request, pk)
    return done()


@view("POST")
def withdraw(request: Request, pk: int, message_id: str) -> HttpResponse:
    actions.withdraw(request.user, pk, message_id)
    return done()


def _send(request: Request, pk: int) -> None:
    """A message preempts only the turn that its sender saw under way. It queues behind any other."""
    uploads, seen_turn = request.FILES.getlist("files"), request.POST.get("seen_turn", "")[:64]
    if len(uploads) > MAX_FILES:
        raise actions.TooLarge(_("A message takes at most %(limit)d files.") % {"limit": MAX_FILES})
    actions.send(
        request.user,
        pk,
        typed(request, "text"),
        files=[actions.attach(request.user, pk, upload.name or "", upload.read()) for upload in uploads],
        mode="preempt" if seen_turn and "queue" not in request.POST else "queue",
        key=request.POST.get("key"),
        seen_turn=seen_turn,
    )
