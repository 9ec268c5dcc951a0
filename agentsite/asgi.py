import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentsite.settings")
django_application = get_asgi_application()  # loads the apps, which the imports below need

from channels.routing import ProtocolTypeRouter  # noqa: E402

from agentsite.api.handler import with_api  # noqa: E402
from agentsite.chat import routing as chat  # noqa: E402
from agentsite.console import routing as console  # noqa: E402
from agentsite.serving.health import with_health_routes  # noqa: E402
from agentsite.serving.static import with_static_files  # noqa: E402
from agentsite.serving.websockets import guarded_router  # noqa: E402

application = ProtocolTypeRouter(
    {
        "http": with_health_routes(with_api(with_static_files(django_application))),
        "websocket": guarded_router([*chat.websocket_urlpatterns, *console.websocket_urlpatterns]),
    }
)
