from django.contrib.auth.models import AnonymousUser, User
from django.db.models import Exists, OuterRef, QuerySet

from agentsite.catalog.models import App


def apps_for(user: User | AnonymousUser) -> QuerySet[App]:
    """The apps in which `user` may start sessions and send messages. A paused app is one of them."""
    return open_to(user.pk) if user.pk and user.is_active else App.objects.none()


def open_to(user_id: int) -> QuerySet[App]:
    allowed = App.groups.through.objects.filter(app=OuterRef("pk"))
    return App.objects.filter(
        ~Exists(allowed) | Exists(allowed.filter(group__user=user_id)), enabled=True, error=""
    )
