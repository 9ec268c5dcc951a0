import asyncio
import io
import json
import logging

import pytest

from agentsite.logs import JsonFormatter, TextFormatter, bind


def logger_with(formatter):
    logger, output = logging.Logger("turns"), io.StringIO()
    logger.addHandler(logging.StreamHandler(output))
    logger.handlers[0].setFormatter(formatter)
    return logger, output


async def test_each_task_logs_its_own_fields():
    logger, output = logger_with(JsonFormatter())

    async def turn(turn_id):
        with bind(turn_id=turn_id):
            await asyncio.sleep(0)
            logger.info("turn\n%d", turn_id)

    with bind(session_id="s"):
        await asyncio.gather(turn(1), turn(2))
    logger.info("idle")

    entries = map(json.loads, output.getvalue().splitlines())
    assert [(entry["message"], entry.get("session_id"), entry.get("turn_id")) for entry in entries] == [
        ("turn\n1", "s", 1),
        ("turn\n2", "s", 2),
        ("idle", None, None),
    ]


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()], ids=["json", "text"])
@pytest.mark.parametrize(
    "text",
    [
        "the key {}",
        "Authorization: Bearer other{}",
        "ags_{}",
        "postgres://user:p@ss{}@db/site",
        "Internal Server Error: /accounts/invitations/{}/",
    ],
)
def test_secrets_are_hidden_in_messages_and_tracebacks(formatter, text, settings):
    secret = "0123456789abcdefghij"
    settings.OPENAI_API_KEY = secret if text.startswith("the key") else ""
    logger, output = logger_with(formatter)
    logger.error("%s", text.format(secret), exc_info=ValueError(text.format(secret)))
    assert secret not in output.getvalue()
    assert output.getvalue().count("[hidden]") == 2
