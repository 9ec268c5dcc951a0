from django.urls import URLPattern, path

from agentsite.console.live.pulse import PulseSocket
from agentsite.console.live.watching import WatchSocket

websocket_urlpatterns: list[URLPattern] = [
    path("admin/pulse/", PulseSocket.as_asgi()),
    path("admin/live/<int:pk>/socket/", WatchSocket.as_asgi()),
]
