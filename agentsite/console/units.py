"""Figures as people read them. What was not measured is a dash."""

from decimal import Decimal

NOTHING = "–"


def money(amount: Decimal | float | None) -> str:
    """In whatever currency the prices were entered."""
    if not amount:
        return NOTHING
    return f"{amount:,.2f}" if amount >= 1 else f"{max(float(amount), 0.0001):.4f}"


def seconds(amount: float | None) -> str:
    if not amount:
        return NOTHING
    return f"{amount * 1000:.0f} ms" if amount < 1 else f"{amount:,.1f} s"
