from django.urls import path

from agentsite.accounts import oidc, views

urlpatterns = [
    path("invitations/<slug:key>/", views.accept_invitation, name="accept_invitation"),
    path("tokens/", views.api_tokens, name="api_tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_api_token, name="revoke_api_token"),
    path("oidc/<provider_id>/login/", oidc.login),
    path("oidc/<provider_id>/login/callback/", oidc.callback),
]
