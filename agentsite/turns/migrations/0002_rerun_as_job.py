import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("turns", "0001_initial"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="rerun",
            name="lease_until",
        ),
        migrations.AddField(
            model_name="rerun",
            name="due_at",
            field=models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
        ),
        migrations.AddField(
            model_name="rerun",
            name="worker",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        # No worker holds these now, so they start over.
        migrations.RunSQL(
            "UPDATE turns_rerun SET status = 'queued', turns_done = 0 WHERE status = 'running'",
            migrations.RunSQL.noop,
        ),
    ]
