from collections.abc import Sequence
from statistics import median


def spread(values: Sequence[float]) -> str:
    """The median, and the lowest and highest."""
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def show(measure: str, figure: object) -> None:
    print(f"  {measure:<58}{figure}", flush=True)


def judge(target: str, figure: str, met: bool) -> None:
    show(f"Target: {target}", f"{figure}: {'met' if met else 'MISSED'}")
