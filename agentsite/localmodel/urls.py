from django.urls import path

from agentsite.localmodel.notice import notice

urlpatterns = [path("notice/", notice, name="model-notice")]
