from django.conf import settings
from django.db import models

from agentsite.ledger.fields import JsonText


class Receipt(models.Model):
    """Records that a form with this idempotency key was processed, and its result."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=32)  # a digest
    result = JsonText(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="receipt_key")]

    def __str__(self) -> str:
        return self.key
