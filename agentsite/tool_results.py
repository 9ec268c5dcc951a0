"""How Django's objects become JSON when a tool returns them."""

from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.db.models import Manager, Model
from django.db.models.fields.files import FieldFile
from django.utils.functional import Promise

from runtime.jsondata import as_data


@as_data.register
def _row(row: Model) -> dict[str, Any]:
    """The columns that were loaded, without a password's hash."""
    hidden = row.get_deferred_fields() | ({"password"} if isinstance(row, AbstractBaseUser) else set())
    names = (field.attname for field in row._meta.concrete_fields)
    return {name: getattr(row, name) for name in names if name not in hidden}


as_data.register(Manager, lambda manager: manager.all())
as_data.register(FieldFile, lambda file: file.name)
as_data.register(Promise, str)
