"""From an order to what is owed."""

from dataclasses import dataclass

from billing import coupons, money, tax
from billing.orders import Item


@dataclass
class Line:
    name: str
    net: int
    tax: int


@dataclass
class Invoice:
    lines: list[Line]

    @property
    def net(self) -> int:
        return sum(line.net for line in self.lines)

    @property
    def total(self) -> int:
        return self.net + sum(line.tax for line in self.lines)


def make_invoice(items: list[Item], coupon: str = "") -> Invoice:
    amounts = [item.amount for item in items]
    shares = money.share(coupons.discount(coupon, sum(amounts)), amounts)
    lines = []
    for item, share in zip(items, shares):
        net = item.amount - share
        lines.append(Line(item.name, net, tax.tax_on(net, item.category)))
    return Invoice(lines)
