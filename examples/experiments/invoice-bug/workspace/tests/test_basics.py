from billing import coupons, money


def test_amounts_survive_a_round_trip():
    assert money.show(money.parse("12.5")) == "12.50"


def test_a_percentage():
    assert coupons.discount("15%", 2000) == 300


def test_equal_shares():
    assert money.share(90, [1, 1, 1]) == [30, 30, 30]
