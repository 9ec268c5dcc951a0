from django.urls import URLPattern, path

from agentsite.console.live.watching import WatchSocket

websocket_urlpatterns: list[URLPattern] = [path("admin/live/<int:pk>/socket/", WatchSocket.as_asgi())]
