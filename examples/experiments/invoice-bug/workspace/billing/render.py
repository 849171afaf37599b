"""An invoice as text."""

from billing.invoice import Invoice
from billing.money import show


def render(invoice: Invoice) -> str:
    rows = [f"{line.name:<20}{show(line.net):>10}{show(line.tax):>10}" for line in invoice.lines]
    return "\n".join([*rows, f"{'total':<20}{show(invoice.total):>20}"])
