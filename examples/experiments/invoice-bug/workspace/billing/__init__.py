"""Orders, coupons, tax and invoices."""
