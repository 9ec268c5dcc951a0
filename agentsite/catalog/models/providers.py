from decimal import Decimal
from typing import Any

from django.core.validators import MinValueValidator
from django.db import models, transaction
from django.utils.translation import gettext_lazy as _

from agentsite.catalog.sealing import unseal
from runtime.models.openai import PROFILES


def profile_choices() -> list[tuple[str, str]]:
    return [(key, profile.label) for key, profile in PROFILES.items()]


class Provider(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    profile = models.CharField(_("preset"), max_length=30, choices=profile_choices, default="generic")
    base_url = models.CharField(
        _("base URL"), max_length=500, blank=True, help_text=_("Leave it empty to use the preset's.")
    )
    sealed_key = models.TextField(blank=True, editable=False)
    embedding_model = models.CharField(
        _("embedding model"),
        max_length=200,
        blank=True,
        help_text=_("With one, this provider's apps also search memory by meaning."),
    )

    class Meta:
        ordering = ["name"]
        verbose_name = _("provider")
        verbose_name_plural = _("providers")

    def __str__(self) -> str:
        return self.name

    def open_key(self) -> str:
        return unseal(self.sealed_key, self.base_url, f"The API key of provider {self.name!r}")


def _price(label: Any) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        label, max_digits=12, decimal_places=6, null=True, blank=True, validators=[MinValueValidator(0)]
    )


class LanguageModel(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="models", verbose_name=_("provider"))
    name = models.CharField(
        _("name"), max_length=200, help_text=_("As the provider lists it, such as qwen-plus.")
    )
    is_default = models.BooleanField(
        _("default"), default=False, help_text=_("Apps that name no model use the default one.")
    )
    context_window = models.PositiveIntegerField(
        _("context window"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1000)],
        help_text=_("In tokens. Longer histories are shortened to fit."),
    )
    accepts_images = models.BooleanField(_("accepts images"), default=False)
    prompt_price = _price(_("price of a million prompt tokens"))
    output_price = _price(_("price of a million output tokens"))
    fallback = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("fallback"),
        help_text=_("Asked when this model has failed."),
    )

    class Meta:
        ordering = ["provider__name", "name"]
        verbose_name = _("model")
        verbose_name_plural = _("models")
        constraints = [
            models.UniqueConstraint(fields=["provider", "name"], name="one_model_per_name"),
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_model"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.provider})"

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.is_default:
            LanguageModel.objects.filter(is_default=True).exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)

    def validate_constraints(self, exclude: Any = None) -> None:
        super().validate_constraints({*(exclude or ()), "is_default"})  # saving moves the default
