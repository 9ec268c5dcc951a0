from django.contrib.auth.models import AnonymousUser, Group
from django.core.management import call_command

from agentsite.catalog.access import apps_for
from agentsite.catalog.models import App


def test_groups_decide_who_may_use_an_app(owner, outsider, django_assert_num_queries):
    groups = [Group.objects.create(name=name) for name in "ab"]
    owner.groups.set(groups)
    App.objects.create(name="closed").groups.set(groups)
    App.objects.create(name="open", paused=True)
    App.objects.create(name="disabled", enabled=False)
    with django_assert_num_queries(1):
        assert [app.name for app in apps_for(owner)] == ["closed", "open"]
    assert [app.name for app in App.objects.filter(pk__in=apps_for(outsider))] == ["open"]
    owner.is_active = False
    assert not apps_for(owner) and not apps_for(AnonymousUser())


def test_deleting_its_last_groups_does_not_open_an_app_to_everyone(owner, outsider):
    a, b, c = (Group.objects.create(name=name) for name in "abc")
    owner.groups.add(c)
    App.objects.create(name="orphaned").groups.set([a, b])
    App.objects.create(name="kept").groups.set([a, c])
    Group.objects.filter(name__in=["a", "b"]).delete()
    assert not apps_for(outsider)
    assert [app.name for app in apps_for(owner)] == ["kept"]


def test_an_app_that_lost_its_groups_before_the_upgrade_stays_closed(transactional_db):
    App.objects.create(name="orphaned", enabled=False)
    App.objects.create(name="parent").sub_agents.create(name="hidden", enabled=False)
    call_command("migrate", "catalog", "0001", verbosity=0)
    call_command("migrate", verbosity=0)
    assert [app.name for app in App.objects.filter(lost_groups=True)] == ["orphaned"]
