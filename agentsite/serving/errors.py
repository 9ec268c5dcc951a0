"""The reply to a request that Django refuses."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.utils.translation import gettext as _
from django.views import defaults


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if not isinstance(exception, DisallowedHost):
        return defaults.bad_request(request, exception)
    advice = _("This site does not know that host name. Set AGENTSITE_PUBLIC_URL or AGENTSITE_ALLOWED_HOSTS.")
    return HttpResponseBadRequest(advice, content_type="text/plain; charset=utf-8")
