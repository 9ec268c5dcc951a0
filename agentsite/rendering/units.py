"""Figures as people read them. What was not measured is a dash."""

from decimal import Decimal

NOTHING = "\N{EN DASH}"


def count(amount: float) -> str:
    return f"{amount:,.0f}"


def money(amount: Decimal | float | None) -> str:
    """In whatever currency the prices were entered."""
    if not amount:
        return NOTHING
    return f"{amount:,.2f}" if amount >= 1 else f"{max(float(amount), 0.0001):.4f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def seconds(amount: float) -> str:
    return duration(amount) if amount else NOTHING
