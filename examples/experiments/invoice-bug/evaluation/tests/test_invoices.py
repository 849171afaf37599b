import pytest

from billing.invoice import make_invoice
from billing.orders import BadOrder, read_order


def invoice_for(prices, coupon, category="books"):
    order = "\n".join(f"item,{category},1,{price}" for price in prices)
    return make_invoice(read_order(order), coupon)


@pytest.mark.parametrize(
    "prices, coupon, nets",
    [
        (["1", "1", "1"], "1.00 off", [66, 67, 67]),
        (["1", "1", "1"], "2.00 off", [33, 33, 34]),
        (["1", "2", "4"], "1.00 off", [86, 171, 343]),
        (["0.05", "0.05"], "10%", [4, 5]),
        (["0", "3", "3"], "0.01 off", [0, 299, 300]),
        (["4", "6"], "50 off", [0, 0]),
        (["0"], "10%", [0]),
    ],
)
def test_the_discount_is_shared_to_the_cent(prices, coupon, nets):
    assert [line.net for line in invoice_for(prices, coupon).lines] == nets


def test_tax_follows_the_discount():
    invoice = invoice_for(["10", "10", "10"], "1 off", "tools")
    assert (invoice.net, invoice.total) == (2900, 3479)


def test_a_bad_order_is_still_refused():
    with pytest.raises(BadOrder, match="line 2"):
        read_order("tea,food,1,2.00\njam,food,one,3.00")
