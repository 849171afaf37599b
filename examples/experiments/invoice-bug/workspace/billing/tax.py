"""Sales tax."""

from billing import money

STANDARD_PERCENT = 20
REDUCED_PERCENT = {"food": 5, "books": 0}


def tax_on(cents: int, category: str) -> int:
    return money.fraction(cents, REDUCED_PERCENT.get(category, STANDARD_PERCENT), 100)
