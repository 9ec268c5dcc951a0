import asyncio

from django.contrib.messages import get_messages

from agentsite.catalog.building import load
from agentsite.catalog.models import App, LanguageModel, Provider
from agentsite.catalog.sealing import seal
from runtime import Runner

AGENT = "from runtime import LlmAgent\nroot_agent = LlmAgent('root', 'Helps.')\n"


def loaded(name):
    return load(App.objects.get(name=name))


def add_model(base_url, name="fake", key="", **fields):
    provider, _ = Provider.objects.get_or_create(
        base_url=base_url, defaults={"name": base_url, "sealed_key": seal(key, base_url)}
    )
    return LanguageModel.objects.create(provider=provider, name=name, **fields)


def chat(name, message):
    """The events of one turn of the app, as it is now."""
    app = loaded(name)

    async def run():
        runner = Runner(app_name=name, agent=app.agent, model=app.model, plugins=app.plugins)
        return [event async for event in runner.query(message)]

    return asyncio.run(run())


def interrupts(events):
    return [
        (interrupt.tool, interrupt.deciders) for event in events for interrupt in event.actions.interrupted
    ]


def inline(prefix, rows):
    """The fields of an inline's rows. Those that exist have an "id", and come first."""
    counts = {f"{prefix}-TOTAL_FORMS": len(rows), f"{prefix}-INITIAL_FORMS": sum("id" in row for row in rows)}
    return counts | {f"{prefix}-{n}-{key}": value for n, row in enumerate(rows) for key, value in row.items()}


def errors(response):
    return str(response.context["errors"]) if response.status_code == 200 else ""


def notices(response):
    return "\n".join(map(str, get_messages(response.wsgi_request)))
