"""The `steps` workflow on DBOS. For each line of input, it runs those jobs at once and prints the outputs."""

import asyncio
import json
import sys

from dbos import DBOS

DBOS(config={"name": "bench", "system_database_url": sys.argv[1], "log_level": "WARNING"})


@DBOS.step()
async def increment(value: int) -> int:
    return value + 1


@DBOS.workflow()
async def steps(start: int, count: int) -> int:
    value = start
    for _ in range(count):
        value = await increment(value)
    return value


async def main() -> None:
    DBOS.launch()
    while line := await asyncio.to_thread(sys.stdin.readline):
        outputs = await asyncio.gather(*(steps(**job) for job in json.loads(line)))
        print(json.dumps(outputs), flush=True)


asyncio.run(main())
