"""Permanently ends a person's access when their user is deactivated or deleted."""

from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models.signals import pre_delete, pre_save
from django.dispatch import Signal, receiver
from django.utils import timezone

from agentsite.accounts.models import ApiToken, Invitation

#: Sent inside the transaction, so that receivers end the user's work with it. Argument: `user`.
access_ended = Signal()


@receiver(pre_save, sender=User)
def _user_saved(instance: User, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    if instance.pk is None or (update_fields is not None and "is_active" not in update_fields):
        return
    # On reactivation too: the user may have been deactivated in SQL, or have signed in at that moment.
    if User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).exists():
        end_access(instance)


@receiver(pre_delete, sender=User)
def _user_deleted(instance: User, **kwargs: Any) -> None:
    end_access(instance)


@transaction.atomic
def end_access(user: User) -> None:
    ApiToken.objects.filter(user=user).delete()
    Invitation.objects.filter(invited_by=user, accepted_at=None).delete()
    # Django stores a login session's user id only inside its encoded data, so scan them all.
    for sign_in in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        if sign_in.get_decoded().get(SESSION_KEY) == str(user.pk):
            sign_in.delete()
    access_ended.send(User, user=user)
