"""A workflow that pays suppliers' invoices. A model reads, code checks, and a person approves."""

from decimal import Decimal
from typing import Literal

from django.db import IntegrityError
from pydantic import BaseModel, Field

from agentsite.examples.models import Order, Payment
from runtime import Context, LlmAgent, ToolContext, ToolError, ToolFailed, tool, workflow


class Invoice(BaseModel):
    number: str | None = Field(description="The invoice's own number")
    order: int | None = Field(description="The number of the order that it is for")
    total: float | None = Field(description="In dollars")


class OrderOnFile(BaseModel):
    total: Decimal
    paid_by: str | None  # an invoice's number


class Outcome(BaseModel):
    status: Literal["paid", "unreadable", "no_match", "mismatch", "already_paid", "denied", "refused"]
    detail: str


reader = LlmAgent(
    "reader",
    instruction="Copy the invoice's number, its order's number and its total from the text, as JSON. "
    "Use null for any that the text does not give.",
    output_schema=Invoice,
)


@tool(effect="read")
def find_order(number: int) -> OrderOnFile | None:
    """Get an order's total, and the invoice that was paid for it."""
    found = Order.objects.filter(number=number).values_list("total", "payment__invoice").first()
    return OrderOnFile(total=found[0], paid_by=found[1]) if found else None


@tool(effect="idempotent", approval=True)
def pay_invoice(ctx: ToolContext, invoice: str, order: int, amount: Decimal) -> str:
    """Pay a supplier's invoice for an order."""
    # An approver may edit the arguments, and another session may pay first, so the tool checks for itself.
    if not 0 < len(invoice := invoice.strip().upper()) <= Payment.NUMBER_LENGTH:
        raise ToolError(f"An invoice's number has 1 to {Payment.NUMBER_LENGTH} characters.")
    if not Order.objects.filter(number=order, total=amount).exists():
        raise ToolError(f"There is no order {order} with a total of ${amount}.")
    try:  # after a crash this call runs again with the same key, and finds the payment that it made
        Payment.objects.get_or_create(
            idempotency_key=ctx.idempotency_key,
            defaults={"invoice": invoice, "order_id": order, "amount": amount},
        )
    except IntegrityError:
        raise ToolError(f"Invoice {invoice} or order {order} has already been paid.") from None
    return f"Paid ${amount:.2f} on invoice {invoice}, for order {order}."


@workflow(tools=[find_order, pay_invoice], sub_agents=[reader])
async def invoices(ctx: Context, text: str) -> Outcome:
    """Reads an invoice, matches it to an order, and pays it after approval."""
    invoice: Invoice = await ctx.run(reader, text)
    if not invoice.number or invoice.order is None or invoice.total is None:
        return Outcome(status="unreadable", detail="An invoice needs a number, an order and a total.")
    if invoice.number not in text:  # a model may make one up
        return Outcome(status="unreadable", detail="The invoice's number was not found in the text.")

    order: OrderOnFile | None = await ctx.call(find_order, number=invoice.order)
    if order is None:
        return Outcome(status="no_match", detail=f"There is no order {invoice.order}.")
    if order.paid_by:
        detail = f"Order {invoice.order} was paid on invoice {order.paid_by}."
        return Outcome(status="already_paid", detail=detail)
    if Decimal(str(invoice.total)) != order.total:
        detail = f"The invoice is for ${invoice.total:.2f}, but order {invoice.order} is for ${order.total}."
        return Outcome(status="mismatch", detail=detail)

    try:  # this may wait for days. The function then runs from its top, and the steps above replay
        receipt = await ctx.call(pay_invoice, invoice=invoice.number, order=invoice.order, amount=order.total)
    except ToolFailed as failure:
        if failure.status == "unknown":
            raise  # it may have been paid, so the turn fails and an operator settles the call
        return Outcome(status="denied" if failure.status == "not_run" else "refused", detail=failure.message)
    return Outcome(status="paid", detail=receipt)
