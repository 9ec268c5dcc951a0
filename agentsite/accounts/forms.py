from typing import Any

from allauth.account.forms import ChangePasswordForm, LoginForm
from allauth.account.models import EmailAddress
from django import forms
from django.conf import settings
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _

from agentsite.accounts.models import ApiToken, Invitation


def _unused_email(email: str) -> str:
    email = email.lower()
    owners = User.objects.filter(email__iexact=email)
    if email and (owners.exists() or EmailAddress.objects.filter(email=email, verified=True).exists()):
        raise forms.ValidationError(_("An account already uses this email address."))
    return email


class SignInForm(LoginForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].label = _("Username or email")
        self.fields["login"].widget.attrs.update(
            autocomplete="username", autocapitalize="none", autofocus=True
        )
        _explain_reset(self.fields["password"])


class OwnPasswordForm(ChangePasswordForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _explain_reset(self.fields["oldpassword"])


def _explain_reset(password: forms.Field) -> None:
    if not settings.EMAIL_URL:
        password.help_text = _("Forgot your password? Ask an administrator.")


class SetUserPasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    def save(self, commit: bool = True) -> Any:
        user = super().save(commit=False)
        if commit:
            user.save(update_fields=["password"])  # the user may have been deactivated during the hashing
        return user


class EditUserForm(UserChangeForm[User]):
    def clean_email(self) -> str:
        email: str = self.cleaned_data["email"]
        return email.lower() if email.lower() == self.instance.email.lower() else _unused_email(email)


class InvitationForm(forms.ModelForm[Invitation]):
    class Meta:
        model = Invitation
        fields = ["email", "role"]

    def clean_email(self) -> str:
        return _unused_email(self.cleaned_data["email"])


class NewAccountForm(UserCreationForm[User]):
    class Meta:
        model = User
        fields = ["username", "email"]
        help_texts = {"username": ""}

    def __init__(self, *args: Any, invitation: Invitation, **kwargs: Any) -> None:
        super().__init__(*args, initial={"email": invitation.email}, **kwargs)
        self.fields["email"].disabled = bool(invitation.email)
        self.fields["username"].widget.attrs["autocomplete"] = "username"
        if not invitation.email and settings.EMAIL_URL:
            self.fields["email"].help_text = _("Optional. It lets you reset your password.")
        self.fields["password1"].help_text = _("At least 8 characters, and not a common password.")
        self.fields["password2"].help_text = ""

    def clean_email(self) -> str:
        return _unused_email(self.cleaned_data["email"])


class TokenForm(forms.ModelForm[ApiToken]):
    class Meta:
        model = ApiToken
        fields = ["name"]
        help_texts = {"name": _("What will use it, so that you know which one to revoke.")}
