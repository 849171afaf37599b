"""Amounts in cents."""

import re


def parse(text: str) -> int:
    match = re.fullmatch(r"(\d+)(?:\.(\d\d?))?", text.strip())
    if not match:
        raise ValueError(f"not an amount: {text!r}")
    return int(match[1]) * 100 + int((match[2] or "").ljust(2, "0"))


def show(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def fraction(cents: int, numerator: int, denominator: int) -> int:
    """That part of an amount, to the nearest cent."""
    return (2 * cents * numerator + denominator) // (2 * denominator)


def share(cents: int, weights: list[int]) -> list[int]:
    """Divide an amount in proportion to the weights."""
    whole = sum(weights)
    if not whole:
        return [0] * len(weights)
    shares = [cents * weight // whole for weight in weights]
    by_loss = sorted(range(len(weights)), key=lambda at: -(cents * weights[at] % whole))
    for at in by_loss[: cents - sum(shares)]:
        shares[at] += 1
    return shares
