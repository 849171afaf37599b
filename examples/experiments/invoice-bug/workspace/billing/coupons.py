"""What a coupon takes off."""

from billing import money


def discount(coupon: str, subtotal: int) -> int:
    if not coupon:
        return 0
    if coupon.endswith("%"):
        cents = money.fraction(subtotal, int(coupon[:-1]), 100)
    else:
        cents = money.parse(coupon.removesuffix("off"))
    return min(cents, subtotal)
