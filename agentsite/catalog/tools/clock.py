from datetime import datetime
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from runtime import tool


@tool(effect="read")
def current_time(zone: str = "UTC") -> str:
    """Get the date and time now in a time zone, such as Asia/Tokyo."""
    zones, wanted = _zones(), zone.strip().lower().replace(" ", "_")[:100]
    if not (name := zones.get(wanted)):
        close = dict.fromkeys(zones[key] for key in get_close_matches(wanted, zones))
        raise ValueError(f"There is no such time zone. Try {' or '.join(close) or 'one like Europe/Paris'}.")
    return f"{datetime.now(ZoneInfo(name)):%A %Y-%m-%d %H:%M} in {name}"


@cache
def _zones() -> dict[str, str]:
    """By name, and by city where only one zone has it: models often give just that."""
    # Etc/GMT+8 is eight hours behind Greenwich, which nobody who writes "GMT+8" means.
    names = [name for name in available_timezones() if not name.startswith("Etc/GMT")]
    cities: dict[str, list[str]] = {}
    for name in names:
        cities.setdefault(name.rpartition("/")[2].lower(), []).append(name)
    unique = {city: found[0] for city, found in cities.items() if len(found) == 1}
    return unique | {name.lower(): name for name in names}
