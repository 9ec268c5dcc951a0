"""Ties the built-in model to `up`. Other commands have none."""

import logging
from typing import Any

from django.conf import settings

from agentsite.catalog import providers
from agentsite.localmodel.model import BuiltInModel
from agentsite.localmodel.supervisor import Status

logger = logging.getLogger(__name__)

model: BuiltInModel | None = None


def start(**kwargs: Any) -> None:
    global model
    if settings.AGENTSITE_LOCAL_MODEL.lower() == "off":
        return
    model = BuiltInModel(settings.AGENTSITE_LOCAL_MODEL, settings.AGENTSITE_DATA_DIR / "models")
    providers.set_last_resort(model)
    if not providers.is_configured():
        if settings.OPENAI_API_KEY:
            logger.warning("OPENAI_API_KEY is not used until AGENTSITE_MODEL names a model.")
        model.start()


def status() -> Status | None:
    """None if this process has no built-in model. It starts if the last provider has just been removed."""
    return (model.process or model.start()).status if model else None


def stop(**kwargs: Any) -> None:
    if model:
        model.stop()


def warn_if_no_model(**kwargs: Any) -> None:
    if model is None and not providers.is_configured():
        logger.warning("No model is set up. %s", providers.HOW_TO_CONNECT)
