from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.db.models import Exists, OuterRef, Q, QuerySet

from agentsite.catalog.models import App


def apps_for(user: User | AnonymousUser) -> QuerySet[App]:
    """The apps in which `user` may start sessions and send messages. A paused app is one of them."""
    return open_to(user.pk) if user.pk and user.is_active else App.objects.none()


def open_to(user_id: int) -> QuerySet[App]:
    # Query the database: an open socket's user object is from when it connected.
    active = Exists(User.objects.filter(pk=user_id, is_active=True))
    return App.objects.filter(active, _admits(user_id), enabled=True, error="")


def closed_to(user_id: int) -> QuerySet[App]:
    """The apps whose groups exclude this user, whether or not they are enabled."""
    return App.objects.exclude(_admits(user_id))


def limited() -> QuerySet[App]:
    """The apps that are not for everyone."""
    return App.objects.exclude(_is_for_everyone())


def _admits(user_id: int) -> Q:
    return _is_for_everyone() | Q(Exists(_group_links().filter(group__user=user_id)))


def _is_for_everyone() -> Q:
    return Q(~Exists(_group_links()), lost_groups=False)


def _group_links() -> QuerySet[Any]:
    return App.groups.through.objects.filter(app=OuterRef("pk"))
