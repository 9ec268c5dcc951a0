import json
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import normalize_newlines
from django.utils.translation import gettext as _

from agentsite.rendering.cards import as_text, readable
from agentsite.turns import actions

MAX_ROWS = 12


class Argument(forms.CharField):
    """Text is edited as it is, and anything else as JSON. The tool's own schema validates it later."""

    def __init__(self, name: str, asked: Any) -> None:
        self.name, self.asked = name, asked
        shown = as_text(asked)
        rows = min(shown.count("\n") + len(shown) // 80 + 1, MAX_ROWS)
        widget = forms.Textarea({"rows": rows, "spellcheck": "false"})
        super().__init__(label=readable(name), initial=shown, required=False, strip=False, widget=widget)

    def clean(self, value: Any) -> Any:
        typed = normalize_newlines(super().clean(value))  # browsers send every line break as CRLF
        if typed == normalize_newlines(self.initial):
            return self.asked
        if isinstance(self.asked, str):
            return typed
        try:
            return json.loads(typed)
        except (ValueError, RecursionError) as error:
            if isinstance(self.asked, dict | list):
                raise forms.ValidationError(_("This is not JSON: %(cause)s") % {"cause": error}) from None
            return typed


class ArgumentsForm(forms.Form):
    def __init__(self, asked: dict[str, Any], data: QueryDict | None = None) -> None:
        super().__init__(data)
        # Numbered, because the model may have chosen the names.
        self._arguments = {f"argument-{n}": Argument(*pair) for n, pair in enumerate(asked.items())}
        self.fields.update(self._arguments)

    def edited(self) -> dict[str, Any]:
        return {argument.name: self.cleaned_data[key] for key, argument in self._arguments.items()}


def typed_state(text: str) -> dict[str, Any] | None:
    """The state changes that an operator entered, or None if the field was left empty."""
    if not text.strip():
        return None
    try:
        delta = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise actions.Invalid(
            _("The state changes are not valid JSON: %(cause)s") % {"cause": error}
        ) from None
    if not isinstance(delta, dict):
        raise actions.Invalid(_("The state changes must be a JSON object."))
    return delta
