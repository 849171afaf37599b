import sys

from billing.invoice import make_invoice
from billing.orders import read_order
from billing.render import render

if __name__ == "__main__":
    print(render(make_invoice(read_order(sys.stdin.read()), " ".join(sys.argv[1:]))))
