from typing import Any

from django.db import migrations

ORDERS = [
    (1001, "Desk lamp", "delivered", "49.00"),
    (1002, "Mechanical keyboard", "delivered", "129.00"),
    (1003, "Rain jacket", "shipped", "85.50"),
    (1004, "Coffee grinder", "being packed", "64.90"),
    (1005, "Office chair", "delivered", "320.00"),
    (1006, "Set of notebooks", "lost in transit", "18.75"),
]


def add_orders(apps: Any, schema_editor: Any) -> None:
    order = apps.get_model("examples", "Order")
    order.objects.bulk_create(
        order(number=number, item=item, status=status, total=total) for number, item, status, total in ORDERS
    )


class Migration(migrations.Migration):
    dependencies = [("examples", "0001_initial")]
    operations = [migrations.RunPython(add_orders, migrations.RunPython.noop)]
