"""A shop's MCP server. Its argument is the file that holds its state."""

import json
import sys
from typing import Annotated, Literal, NotRequired

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents
from typing_extensions import TypedDict

from benchmarks.first_plans.mocking import Mock, after, having, summary, tool

Status = Literal["pending", "paid", "shipped", "cancelled"]


class Product(TypedDict):
    sku: str
    name: str
    category: str
    price: float
    stock: int
    reorder_level: int
    supplier: str | None


class Products(TypedDict):
    products: list[Product]
    page: int
    total_pages: int


class Customer(TypedDict):
    id: str
    name: str
    email: str | None
    country: str
    tier: Literal["basic", "gold"]
    credit_cents: int


class Wanted(TypedDict):
    sku: str
    quantity: int


class Placed(TypedDict):
    order_id: str
    total_cents: int


class Payment(TypedDict):
    state: Literal["processing", "captured", "declined"]
    reason: NotRequired[str | None]


class Shop(Mock):
    @tool(reads=True, schema=True)
    def list_products(self, category: str | None = None, page: int = 1) -> Products:
        """List products, 10 to a page. Pages count from 1. Prices are in dollars."""
        if page < 1:
            raise ToolError("400: pages count from 1")
        rows = having(self.products, category=category)
        return {"products": rows[page * 10 - 10 : page * 10], "page": page, "total_pages": -(-len(rows) // 10)}

    @tool(reads=True, schema=True)
    def get_product(self, sku: str) -> Product:
        """Get a product. An unknown SKU is an error."""
        return self.find("products", sku=sku)

    @tool()
    def update_product(self, sku: str, price: float | None = None, stock: int | None = None):
        """Set a product's price (dollars, at most two decimals), its stock, or both."""
        product = self.find("products", sku=sku)
        if price is not None and (price <= 0 or abs(price - round(price, 2)) > 1e-9):
            raise ToolError(f"422: {price} is not a positive price with at most two decimals")
        if stock is not None and stock < 0:
            raise ToolError("422: stock cannot be negative")
        product["price"] = product["price"] if price is None else round(price, 2)
        product["stock"] = product["stock"] if stock is None else stock
        return f"Updated {sku}."

    @tool(reads=True, schema=True)
    def search_customers(self, query: str = "") -> list[Customer]:
        """Find the customers whose name or email contains the query, in any case. An empty query finds all."""
        return [each for each in self.customers if query.lower() in f"{each['name']} {each['email'] or ''}".lower()]

    @tool(reads=True, schema=True)
    def get_customer(self, customer_id: str) -> Customer:
        """Get a customer. An unknown id is an error."""
        return self.find("customers", id=customer_id)

    @tool()
    def add_credit(self, customer_id: str, amount_cents: int):
        """Add a positive amount to a customer's store credit."""
        customer = self.find("customers", id=customer_id)
        if amount_cents <= 0:
            raise ToolError("422: the amount must be positive")
        customer["credit_cents"] += amount_cents
        self.credits.append({"customer_id": customer_id, "amount_cents": amount_cents})
        return f"{customer['name']} now has {customer['credit_cents']} cents of credit."

    @tool(reads=True)
    def list_orders(self, status: Status | None = None, customer_id: str | None = None, cursor: str | None = None):
        """List orders, oldest first, 8 at a time. Returns JSON {orders, next_cursor}; next_cursor is null on the last
        page. An order is {id, customer_id, status, placed_at (ISO 8601, UTC), total_cents, lines: [{sku, quantity,
        unit_cents}]}, with coupon only if one was used."""
        orders, following = after(having(self.orders, status=status, customer_id=customer_id), cursor, 8)
        return {"orders": orders, "next_cursor": following}

    @tool(reads=True)
    def get_order(self, order_id: str):
        """Get an order as JSON, in the form that list_orders gives. An unknown id is an error."""
        return self.find("orders", id=order_id)

    @tool(schema=True)
    def create_order(self, customer_id: str, lines: list[Wanted]) -> Annotated[CallToolResult, Placed]:
        """Place a pending order and take its goods from stock. Fails, changing nothing, if any line is out of stock."""
        self.find("customers", id=customer_id)
        if not lines or len({line["sku"] for line in lines}) < len(lines):
            raise ToolError("422: an order needs at least one line, and at most one for each SKU")
        pairs = [(line, self.find("products", sku=line["sku"])) for line in lines]
        for line, product in pairs:
            if not 0 < line["quantity"] <= product["stock"]:
                raise ToolError(f"409: {line['quantity']} of {line['sku']} wanted, {product['stock']} in stock")
        for line, product in pairs:
            product["stock"] -= line["quantity"]
        lines = [line | {"unit_cents": round(product["price"] * 100)} for line, product in pairs]
        name, total = f"O-{1001 + len(self.orders)}", sum(line["quantity"] * line["unit_cents"] for line in lines)
        order = {"id": name, "customer_id": customer_id, "status": "pending", "placed_at": "2026-04-01T09:00:00Z"}
        self.orders.append(order | {"total_cents": total, "lines": lines})
        return summary(f"Placed order {name} for ${total / 100:.2f}.", {"order_id": name, "total_cents": total})

    @tool()
    def cancel_order(self, order_id: str):
        """Cancel a pending or paid order, and put its goods back in stock."""
        for line in self._move(order_id, ("pending", "paid"), "cancelled")["lines"]:
            self.find("products", sku=line["sku"])["stock"] += line["quantity"]
        return f"Cancelled {order_id}."

    @tool(reads=True)
    def quote_shipping(self, order_id: str):
        """Get the carriers' rates for an order. Answers with a sentence, a JSON array of {carrier, cents, days}, and a
        closing sentence. The rate service is often briefly unavailable (503): try again."""
        rates = self.rates(order_id)
        if self.is_first(f"quote {order_id}"):
            raise ToolError("503: the rate service is unavailable")
        return f"Here are the rates for {order_id}:\n{json.dumps(rates)}\nThey hold for 24 hours."

    @tool()
    def ship_order(self, order_id: str, carrier: Literal["post", "swift", "cargo"]):
        """Ship a paid order."""
        self._move(order_id, ("paid",), "shipped")["carrier"] = carrier
        return f"Shipped {order_id} by {carrier}."

    @tool()
    def charge_order(self, order_id: str):
        """Start to charge the customer's card for a pending order. Each call is a new charge. Follow it with
        get_payment."""
        self._move(order_id, ("pending",), "pending")
        self.charges.append({"order_id": order_id})
        return f"The payment for {order_id} is processing."

    @tool(reads=True, schema=True)
    def get_payment(self, order_id: str) -> Payment:
        """The state of an order's payment, which takes a second or two. Once it is captured, the order is paid."""
        self.find("charges", order_id=order_id)
        if self.is_first(f"payment {order_id}"):
            return {"state": "processing"}
        if order_id in self.declined:
            return {"state": "declined", "reason": "insufficient funds"}
        if (order := self.find("orders", id=order_id))["status"] == "pending":
            order["status"] = "paid"
        return {"state": "captured"}

    @tool(reads=True)
    def export_orders(self, status: Status):
        """Export orders. Answers with a summary, and an embedded text/csv resource with the header
        id,customer_id,total (dollars)."""
        text = self.csv_of(status)
        file = TextResourceContents(uri=f"shop://exports/{status}.csv", mime_type="text/csv", text=text)
        said = TextContent(type="text", text=f"Exported {len(text.splitlines()) - 1} orders.")
        return CallToolResult(content=[said, EmbeddedResource(type="resource", resource=file)])

    def rates(self, order_id):
        seed = self.find("orders", id=order_id)["total_cents"]
        carriers = [("post", 401, 6), ("swift", 473, 1), ("cargo", 439, 3)]
        return [{"carrier": name, "cents": 500 + seed % prime, "days": days} for name, prime, days in carriers]

    def csv_of(self, status):
        orders = having(self.orders, status=status)
        rows = [f"{each['id']},{each['customer_id']},{each['total_cents'] / 100:.2f}\n" for each in orders]
        return "id,customer_id,total\n" + "".join(rows)

    def _move(self, order_id, allowed, status):
        if (order := self.find("orders", id=order_id))["status"] not in allowed:
            raise ToolError(f"409: {order_id} is {order['status']}")
        order["status"] = status
        return order


if __name__ == "__main__":
    Shop.serve(sys.argv[1])
