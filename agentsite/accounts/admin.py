from typing import Any, cast

# Imported for their registrations, which this module replaces or removes.
import allauth.account.admin
import allauth.socialaccount.admin  # noqa: F401
from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin as StockUserAdmin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from agentsite.accounts import invitations
from agentsite.accounts.forms import EditUserForm, InvitationForm, SetUserPasswordForm
from agentsite.accounts.models import ApiToken, Invitation
from agentsite.accounts.permissions import AdministratorsOnly
from agentsite.accounts.roles import Role

admin.site.unregister([User, Group, EmailAddress, SocialAccount, SocialApp, SocialToken])


@admin.register(User)
class UserAdmin(AdministratorsOnly, StockUserAdmin[User]):
    form = EditUserForm
    change_password_form = SetUserPasswordForm
    fieldsets = [
        (None, {"fields": ["username", "password", "email", "first_name", "last_name"]}),
        (_("Access"), {"fields": ["is_active", "groups", "is_superuser", "last_login", "date_joined"]}),
    ]
    list_display = ["username", "email", "group_names", "is_active", "last_login"]
    list_filter = ["groups", "is_active"]
    readonly_fields = ["last_login", "date_joined"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "email" in form.changed_data:  # or the old address could still reset the password
            EmailAddress.objects.filter(user=obj).delete()
            if obj.email:
                EmailAddress.objects.create(user=obj, email=obj.email, primary=True, verified=True)

    @admin.display(description=_("groups"))
    def group_names(self, user: User) -> str:
        return ", ".join(group.name for group in user.groups.all())


@admin.register(Group)
class GroupAdmin(AdministratorsOnly, admin.ModelAdmin[Group]):
    """The roles' groups are found by name, so they can be neither renamed nor deleted."""

    fields = ["name"]
    ordering = ["name"]
    search_fields = ["name"]

    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_change_permission(request, obj) and not (obj and obj.name in Role.values)

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return self.has_change_permission(request, obj)


@admin.register(Invitation)
class InvitationAdmin(AdministratorsOnly, admin.ModelAdmin[Invitation]):
    form = InvitationForm
    list_display = ["email", "role", "invited_by", "expires_at", "accepted_at"]
    list_select_related = ["invited_by"]
    search_fields = ["email"]
    actions = ["send_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Invitation]:
        return super().get_queryset(request).filter(for_first_administrator=False)

    def has_change_permission(self, request: HttpRequest, obj: Invitation | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Invitation, form: Any, change: bool) -> None:
        self._invite(request, obj)

    @admin.action(description=_("Send a new link"), permissions=["add"])
    @transaction.atomic
    def send_again(self, request: HttpRequest, queryset: QuerySet[Invitation]) -> None:
        unused = queryset.filter(accepted_at=None).order_by("pk").select_for_update(of=["self"])
        for invitation in {each.email: each for each in unused}.values():  # the latest for each address
            self._invite(request, invitation)

    def _invite(self, request: HttpRequest, invitation: Invitation) -> None:
        invitation.invited_by = cast(User, request.user)
        link = request.build_absolute_uri(settings.AGENTSITE_PUBLIC_URL + invitations.issue(invitation))
        shown = {"email": invitation.email, "link": link}
        messages.info(request, _("The link for %(email)s, shown only now: %(link)s") % shown)
        if not settings.EMAIL_URL:
            messages.warning(request, _("This site sends no email. Pass the link on yourself."))
            return

        def send() -> None:
            try:
                invitations.send(invitation, link)
            except OSError as error:
                messages.warning(
                    request, _("The email was not sent (%s). Pass the link on yourself.") % error
                )

        transaction.on_commit(send)  # a slow mail server must not hold the database's write lock


@admin.register(ApiToken)
class ApiTokenAdmin(AdministratorsOnly, admin.ModelAdmin[ApiToken]):
    """Administrators may see and revoke tokens. Only their owners make them."""

    list_display = ["name", "user", "last_characters", "created_at"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False
