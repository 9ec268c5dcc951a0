"""The support desk's tools."""

from decimal import Decimal
from typing import Annotated

from django.db import transaction
from django.db.models import QuerySet
from pydantic import Field

from agentsite.examples.models import Order, Refund
from runtime import ToolContext, ToolError, tool


@tool(effect="read")
def list_orders() -> list[str]:
    """List all orders."""
    return [_describe(order) for order in Order.objects.prefetch_related("refunds")]


@tool(effect="read")
def look_up_order(order: int) -> str:
    """Get the item, status and total of one order."""
    return _describe(_find(Order.objects.all(), order))


@tool(effect="idempotent", approval=True)
def refund(ctx: ToolContext, order: int, amount: Annotated[float, Field(gt=0)] | None = None) -> str:
    """Refund an order. Without an amount in dollars, it is refunded in full."""
    with transaction.atomic():
        found = _find(Order.objects.select_for_update(), order)
        # After a crash this call runs again with the same key, and finds the refund that it made.
        made = found.refunds.filter(idempotency_key=ctx.idempotency_key).first() or Refund.objects.create(
            order=found, amount=_checked_amount(found, amount), idempotency_key=ctx.idempotency_key
        )
    return f"Done: ${made.amount:.2f} of order {order} has been refunded."


def _checked_amount(order: Order, asked: float | None) -> Decimal:
    if not (left := order.refundable()):
        raise ToolError(f"Order {order.number} was already refunded in full.")
    amount = left if asked is None else Decimal(repr(asked))
    if amount > left:
        raise ToolError(f"Only ${left} of order {order.number} is left to refund, of ${order.total}.")
    if amount != round(amount, 2):
        raise ToolError("An amount has at most two decimal places.")
    return amount


def _find(orders: QuerySet[Order], number: int) -> Order:
    if order := orders.filter(number=number).first():
        return order
    known = ", ".join(map(str, Order.objects.values_list("number", flat=True)))
    raise ToolError(f"There is no order {number}. The orders are {known}.")


def _describe(order: Order) -> str:
    refunded = order.total - order.refundable()
    text = f"Order {order.number}: {order.item}, {order.status}, total ${order.total}"
    return f"{text}, ${refunded} refunded." if refunded else f"{text}."
