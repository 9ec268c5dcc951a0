import json
from typing import Any

from django.db import models

from runtime.jsondata import to_json


class JsonText(models.Field[Any, Any]):
    """JSON kept as text. jsonb would reorder keys, and with them the prompts that providers cache."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else to_json(value)

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else json.loads(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)
