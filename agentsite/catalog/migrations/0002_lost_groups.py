from typing import Any

from django.db import migrations, models


def keep_closed(apps: Any, schema_editor: Any) -> None:
    """Deleting its last group used only to disable an app. A sub-agent may be disabled just to hide it."""
    disabled = apps.get_model("catalog", "App").objects.filter(enabled=False, groups=None, parents=None)
    disabled.update(lost_groups=True)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="app",
            name="lost_groups",
            field=models.BooleanField(
                default=False,
                help_text="Its groups may have been deleted. Nobody may use it until you choose one.",
                verbose_name="keep it closed",
            ),
        ),
        migrations.AlterField(
            model_name="app",
            name="groups",
            field=models.ManyToManyField(
                blank=True,
                help_text="Who may use it, also as a sub-agent. With none chosen, everyone may.",
                related_name="apps",
                to="auth.group",
                verbose_name="groups",
            ),
        ),
        migrations.RunPython(keep_closed, migrations.RunPython.noop),
    ]
