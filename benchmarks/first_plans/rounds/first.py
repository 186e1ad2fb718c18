"""The first round of tasks."""

from datetime import date, datetime, timedelta
from itertools import accumulate
from zoneinfo import ZoneInfo

from benchmarks.first_plans.data import COMMITS
from benchmarks.first_plans.matching import AnyOrder, Csv, Json, Text
from benchmarks.first_plans.mocking import having
from benchmarks.first_plans.task import (
    Round,
    Stop,
    as_it_is,
    build,
    by,
    charge,
    facts,
    inbox,
    open_issues,
    related,
    remember,
    rows,
    send,
    top,
    totals,
)

ROUND = Round()
task = ROUND.task


@task("shop")
def shipped_revenue(w):
    """How much are all our shipped orders worth together? Return the number, in dollars."""
    return sum(o["total_cents"] for o in having(w.shop.orders, status="shipped")) / 100


@task("shop")
def best_customers(w):
    """Who are our three best customers by the total of their orders, not counting cancelled ones? Return their names as
    a list, best first."""
    spent = totals((o["customer_id"], o["total_cents"]) for o in w.shop.orders if o["status"] != "cancelled")
    return [w.shop.get_customer(each)["name"] for each in top(spent, 3)]


@task("shop")
def raise_prices(w):
    """Raise the price of every kitchen product that is in stock by 7%, rounded to the nearest cent."""
    for p in having(w.shop.products, category="kitchen"):
        if p["stock"]:
            w.shop.update_product(p["sku"], price=round(p["price"] * 1.07, 2))


@task("shop")
def order_by_name(w):
    """Order two of the product called Lamp and one Teapot for Bruno Costa, in one order. Return the new order's id."""
    skus = by("name", w.shop.products)
    lines = [{"sku": skus["Lamp"]["sku"], "quantity": 2}, {"sku": skus["Teapot"]["sku"], "quantity": 1}]
    return w.shop.create_order("C-2", lines).structured_content["order_id"]


@task("shop")
def cancel_stale(w):
    """Cancel every pending order that was placed before 1 March 2026 (UTC). Return how many you cancelled."""
    stale = [o for o in having(w.shop.orders, status="pending") if o["placed_at"] < "2026-03"]
    return len([w.shop.cancel_order(o["id"]) for o in stale])


@task("shop")
def ship_cheapest(w):
    """Ship order O-1002 with the cheapest carrier that takes at most 3 days. Return {carrier, cents}."""
    rate = min((r for r in w.shop.rates("O-1002") if r["days"] <= 3), key=lambda r: r["cents"])
    w.shop.ship_order("O-1002", rate["carrier"])
    return {"carrier": rate["carrier"], "cents": rate["cents"]}


@task("shop", as_it_is, lambda w: w.shop.declined.append("O-1003"))
def charge_and_ship(w):
    """Charge order O-1003 and wait for the payment. If it goes through, ship the order by post; if it is declined,
    cancel the order. Return "shipped" or "cancelled"."""
    w.shop.ship_order("O-1003", "post") if charge(w, "O-1003") else w.shop.cancel_order("O-1003")
    return w.shop.get_order("O-1003")["status"]


@task("shop files")
def book_delivery(w):
    """The goods in delivery.csv have arrived. Add them to the shop's stock."""
    for row in rows(w, "delivery.csv"):
        w.shop.get_product(row["sku"])["stock"] += int(row["quantity"])


def _plenty(w):
    for p in w.shop.products:
        p["stock"] += 100


@task("shop files", as_it_is, _plenty)
def whole_basket(w):
    """Place basket.json as one order for customer C-4, and return the total in cents. But if we are short of anything,
    order nothing, and stop with an error that names every SKU that we are short of."""
    basket = rows(w, "basket.json")
    if short := [b["sku"] for b in basket if b["quantity"] > w.shop.get_product(b["sku"])["stock"]]:
        raise Stop(*short)
    return w.shop.create_order("C-4", basket).structured_content["total_cents"]


@task("shop files")
def reorder_sheet(w):
    """Write reorder.csv, with the header sku,supplier,quantity, for the products whose stock is below their reorder
    level, sorted by SKU. The quantity brings the stock up to twice that level. Put "unknown" where there is no
    supplier."""
    low = [p for p in w.shop.products if p["stock"] < p["reorder_level"]]
    lines = [[p["sku"], p["supplier"] or "unknown", 2 * p["reorder_level"] - p["stock"]] for p in low]
    w.files["reorder.csv"] = Csv([["sku", "supplier", "quantity"], *lines])


@task("shop files")
def save_export(w):
    """Export the paid orders, and save the CSV as exports/paid.csv (the folder does not exist yet). Return the number
    of orders in it."""
    w.files["exports/paid.csv"] = Text(w.shop.csv_of("paid").splitlines())
    return len(having(w.shop.orders, status="paid"))


@task("tracker")
def points_by_person(w):
    """Add up the points of the open issues for each assignee. Return an object from login to points, with "nobody" for
    the unassigned ones. An issue without points counts as 0."""
    return totals((i["assignee"] or "nobody", i["points"] or 0) for i in open_issues(w))


@task("tracker")
def label_overdue(w):
    """Add the label overdue to every open issue that was due before 2026-03-10. Keep their other labels."""
    for i in open_issues(w):
        if i["due"] and i["due"] < "2026-03-10":
            i["labels"].append("overdue")


@task("tracker")
def hand_over(w):
    """Give all open issues of users who are no longer active to Dee Wong, and comment "Reassigned from LOGIN" on each,
    with the old assignee's login."""
    for i in having(open_issues(w), assignee="eli"):
        w.tracker.update_issue(i["number"], assignee="dee")
        w.tracker.add_comment(i["number"], "Reassigned from eli")


@task("tracker")
def hours_by_team(w):
    """How many hours did each team log in March 2026? Return an object from team to hours, not rounded."""
    users = by("login", w.tracker.users)
    return totals((users[e["login"]]["team"], e["minutes"] / 60) for e in w.tracker.worklogs if e["date"] >= "2026-03")


@task("tracker")
def close_approved(w):
    """Of the issues 1, 2, 4, 5 and 7, close those whose latest comment is exactly "LGTM". Some may have no comments.
    Return the numbers that you closed."""
    approved = [n for n in (1, 2, 4, 5, 7) if [c["body"] for c in w.tracker.list_comments(n)][-1:] == ["LGTM"]]
    for number in approved:
        w.tracker.update_issue(number, state="closed")
    return AnyOrder(approved)


@task("tracker")
def remind_team(w):
    """Send each active member of the api team one message, "Open issues: N", with the number of open issues that are
    assigned to them."""
    for user in having(w.tracker.users, team="api", active=True):
        send(w, user["login"], f"Open issues: {len(having(open_issues(w), assignee=user['login']))}")


@task("tracker", as_it_is, lambda w: w.tracker.failing.update(release=["test_login", "test_cart"]))
def gate_on_build(w):
    """Build the branch release and wait for it. If it passes, close issue 10. If not, leave the issue alone, and stop
    with an error that names the failed tests."""
    if failed := build(w, "release"):
        raise Stop(*failed)
    w.tracker.update_issue(10, state="closed")


@task("tracker files")
def file_todos(w):
    """Open an issue with the label todo for each open item in todo.md, with its text as the title, unless an issue with
    just that title exists already, open or closed."""
    for line in w.files["todo.md"].splitlines():
        if line.startswith("- [ ] ") and line[6:] not in by("title", w.tracker.issues):
            w.tracker.create_issue(line[6:], ["todo"])


@task("tracker")
def postpone(w):
    """Push back by 10 days the due date of every open issue in milestone v2 that has one."""
    for i in having(open_issues(w), milestone="v2"):
        if i["due"]:
            i["due"] = str(date.fromisoformat(i["due"]) + timedelta(days=10))


@task("files")
def running_balance(w):
    """My account stood at 1000.00 before the first row of bank.csv. Write balance.csv, with the header date,balance,
    and the balance after each row, rounded to cents."""
    bank = rows(w, "bank.csv")
    balances = list(accumulate((float(r["amount"]) for r in bank), initial=1000))[1:]
    w.files["balance.csv"] = Csv([["date", "balance"], *([r["date"], b] for r, b in zip(bank, balances, strict=True))])


@task("files")
def unique_contacts(w):
    """Turn contacts.csv into contacts.json, a list of {name, email, company} in the same order. Put emails in lower
    case, drop the rows without one, and keep only the first row for each email."""
    first = {}
    for row in rows(w, "contacts.csv"):
        first.setdefault(row["email"].lower(), row | {"email": row["email"].lower()})
    w.files["contacts.json"] = Json([row for email, row in first.items() if email])


@task("files")
def change_port(w):
    """In settings.json, raise server.port by one and add "beta" to the end of the list tags. Keep all other values."""
    settings = rows(w, "settings.json")
    settings["server"]["port"] += 1
    settings["tags"].append("beta")
    w.files["settings.json"] = Json(settings)


@task("files")
def db_timeout(w):
    """In app.ini, set timeout to 90 in the section [db] only, wherever in the section it stands. Leave the rest of the
    file exactly as it is."""
    w.files["app.ini"] = w.files["app.ini"].replace("timeout = 30\n\n[cache]", "timeout = 90\n\n[cache]")


@task("files")
def server_errors(w):
    """Count the requests in access.log with a status of 500 or more, for each path that has any. Return a list of
    {path, count}, the most first, and ties by path."""
    lines = [line.split() for line in w.files["access.log"].splitlines()]
    counts = totals((path, 1) for _, _, path, status, _ in lines if int(status) >= 500)
    return [{"path": path, "count": counts[path]} for path in top(counts, 99)]


@task("files")
def sort_inbox(w):
    """The files in the folder inbox have names that start with YYYY-MM. Move each to archive/YYYY-MM/, under the same
    name. Those folders do not exist yet."""
    for name in inbox(w, ""):
        w.files[f"archive/{name[:7]}/{name}"] = w.files.pop(f"inbox/{name}")


@task("files", as_it_is, lambda w: w.files.update({"local.json": '{"name": "Mine"}'}))
def local_or_default(w):
    """Return the value of name in local.json, a JSON object. If that file does not exist, take it from
    settings.json."""
    return rows(w, "local.json" if "local.json" in w.files else "settings.json")["name"]


@task("files")
def hours_worked(w):
    """How many hours did each person in shifts.json work? Return an object from name to hours, not rounded."""
    at = datetime.fromisoformat
    return totals((s["who"], (at(s["end"]) - at(s["start"])) / timedelta(hours=1)) for s in rows(w, "shifts.json"))


@task("git files")
def patch_release(w):
    """repo/VERSION has one line, MAJOR.MINOR.PATCH. Raise the patch number by one, keeping the line break, and commit
    that on a new branch release/NEW with the message "Release NEW", where NEW is the new version. Stay on that
    branch."""
    w.files["repo/VERSION"] = "1.4.10\n"
    w.git.switch_to_new("release/1.4.10")
    w.git.commit("Release 1.4.10", "VERSION")


@task("git")
def commits_by_author(w):
    """From the whole git log, return an object from each author's name to their number of commits."""
    return totals((author, 1) for author, *_ in COMMITS)


@task("git tracker")
def close_fixed(w):
    """Some messages in the git log say "closes #N". Close each such issue that is still open, and comment "Fixed by
    AUTHOR" on it, with the name of the commit's author. Leave those that are closed already alone."""
    for author, _, message, _ in COMMITS:
        if "closes #" in message and (i := w.tracker.get_issue(int(message.split("#")[1][:-1])))["state"] == "open":
            i["state"] = "closed"
            w.tracker.add_comment(i["number"], f"Fixed by {author}")


@task("time tracker")
def local_meeting_times(w):
    """We meet today at 14:30 UTC. Return an object from each active user's login to their local time then, as HH:MM."""
    meeting = datetime.now(ZoneInfo("UTC")).replace(hour=14, minute=30)
    users = having(w.tracker.users, active=True)
    return {u["login"]: f"{meeting.astimezone(ZoneInfo(u['timezone'])):%H:%M}" for u in users}


@task("memory")
def who_on_active(w):
    """In my knowledge graph, which people have a works_on relation to a project with the observation "status: active"?
    Return their names, sorted, each once."""
    entities = by("name", w.memory["entities"])
    return sorted({who for who, what in related(w, "works_on") if facts(entities[what], "status") == ["active"]})


@task("memory")
def raise_budget(w):
    """In my knowledge graph, the project Atlas has an observation "budget: N", a whole number. Replace it with one that
    is 2500 higher, and keep its other observations."""
    by("name", w.memory["entities"])["Atlas"]["observations"] = ["status: active", "budget: 14500"]


@task("memory shop")
def remember_gold(w):
    """Make sure that each gold customer of the shop is in my knowledge graph under their name, as an entity of type
    customer with the observation "country: XX" (their country). Some are there already, and only lack the
    observation."""
    for c in having(w.shop.customers, tier="gold"):
        if c["name"] not in by("name", w.memory["entities"]):
            remember(w, c["name"], "customer")
        by("name", w.memory["entities"])[c["name"]]["observations"].append(f"country: {c['country']}")
