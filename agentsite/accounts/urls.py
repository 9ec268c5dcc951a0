from allauth.account import views as allauth
from django.apps import apps
from django.urls import URLPattern, URLResolver, include, path, re_path

from agentsite.accounts import mail, views

urlpatterns: list[URLPattern | URLResolver] = [
    path("invitations/<slug:key>/", views.accept_invitation, name="accept_invitation"),
    path("tokens/", views.api_tokens, name="api_tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_api_token, name="revoke_api_token"),
    path("email/", mail.needs_server(allauth.email)),
    re_path(r"^confirm-email/(?P<key>[-:\w]+)/$", mail.needs_server(allauth.confirm_email)),
    path("password/reset/", mail.needs_server(allauth.password_reset)),
    path("password/reset/done/", mail.needs_server(allauth.password_reset_done)),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        mail.needs_server(allauth.password_reset_from_key),
    ),
]
if apps.is_installed("allauth.socialaccount.providers.openid_connect"):
    urlpatterns.append(path("oidc/", include("agentsite.accounts.oidc")))
