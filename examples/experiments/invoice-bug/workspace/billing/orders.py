"""Orders, as lines of name, category, quantity and price."""

import csv
from dataclasses import dataclass

from billing import money


class BadOrder(ValueError):
    pass


@dataclass
class Item:
    name: str
    category: str
    quantity: int
    price: int

    @property
    def amount(self) -> int:
        return self.quantity * self.price


def read_order(text: str) -> list[Item]:
    items = []
    for number, row in enumerate(csv.reader(text.strip().splitlines()), 1):
        try:
            name, category, quantity, price = (field.strip() for field in row)
            items.append(Item(name, category, int(quantity), money.parse(price)))
        except ValueError as error:
            raise BadOrder(f"line {number}: {error}") from None
    return items
