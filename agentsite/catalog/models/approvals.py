from dataclasses import replace

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from runtime import Approval


class Approver(models.TextChoices):
    OPERATORS = "operators", _("An operator")
    USER = "user", _("The session's user")
    GROUP = "group", _("A member of a group")


class ApprovalRule(models.Model):
    """Who must approve a call. A blank `approver` means no approval."""

    approver = models.CharField(_("approved by"), max_length=10, choices=Approver, blank=True)
    approver_group = models.ForeignKey(
        Group, models.PROTECT, null=True, blank=True, related_name="+", verbose_name=_("approving group")
    )

    class Meta:
        abstract = True

    def clean(self) -> None:
        if self.approver == Approver.GROUP and not self.approver_group:
            raise ValidationError({"approver_group": _("Choose the group that approves.")})
        if self.approver != Approver.GROUP and self.approver_group:
            raise ValidationError({"approver": _("Choose “A member of a group”, or remove the group.")})

    def policy(self) -> Approval | None:
        if self.approver == Approver.USER:
            return Approval(by="user")
        group = self.approver_group.name if self.approver_group else None
        return Approval(group=group) if self.approver else None

    def loosens(self, declared: Approval | None) -> bool:
        """Whether it would replace the group that the code names, or put the user in an operator's place."""
        chosen = self.policy()
        if not (declared and chosen):
            return False
        if declared.group:
            return chosen.group != declared.group
        return chosen.by == "user" and declared.by != "user"

    def tighten(self, declared: Approval | None) -> Approval | None:
        """The code's policy, applied to every call, with this rule's approver unless that loosens it."""
        chosen = self.policy()
        if not (declared and chosen):
            return declared or chosen
        approvers = declared if self.loosens(declared) else chosen
        return replace(declared, when=None, by=approvers.by, group=approvers.group)
