from django.urls import URLPattern, path

from agentsite.chat.live.consumer import SessionConsumer

websocket_urlpatterns: list[URLPattern] = [path("sessions/<int:pk>/socket/", SessionConsumer.as_asgi())]
