"""The third round of tasks, a smaller one."""

from datetime import date, datetime
from itertools import accumulate
from zoneinfo import ZoneInfo

from benchmarks.first_plans.data import COMMITS
from benchmarks.first_plans.matching import AnyOrder, Csv, Json
from benchmarks.first_plans.mocking import having
from benchmarks.first_plans.task import (
    Round,
    Stop,
    as_it_is,
    charge,
    facts,
    inbox,
    open_issues,
    rows,
    send,
    top,
    totals,
)

ROUND = Round()
task = ROUND.task


@task("shop")
def revenue_by_country(w):
    """Return an object from country to the dollars that its customers spent on paid and shipped orders."""
    orders = [o for o in w.shop.orders if o["status"] in ("paid", "shipped")]
    return totals((w.shop.get_customer(o["customer_id"])["country"], o["total_cents"] / 100) for o in orders)


@task("shop")
def mark_down_unsold(w):
    """Take 15% off the price of each product that is in stock and has never been in any order, rounded to the nearest
    cent. Return their SKUs."""
    ordered = {line["sku"] for o in w.shop.orders for line in o["lines"]}
    unsold = [p for p in w.shop.products if p["stock"] and p["sku"] not in ordered]
    for p in unsold:
        w.shop.update_product(p["sku"], price=round(p["price"] * 0.85, 2))
    return AnyOrder(p["sku"] for p in unsold)


def _one_martin(w):
    w.shop.get_customer("C-7")["name"] = "Greta Holm"


@task("shop", as_it_is, _one_martin)
def credit_one_match(w):
    """Give the customer called Martin 12.50 dollars of store credit. If more than one has Martin in their name, give
    nothing, and stop with an error that lists their ids."""
    if len(found := w.shop.search_customers("Martin")) > 1:
        raise Stop(*(c["id"] for c in found))
    w.shop.add_credit(found[0]["id"], 1250)


@task("shop")
def ship_by_tier(w):
    """Ship the orders O-1005 and O-1013: with the fastest carrier if the customer is gold, and otherwise with the
    cheapest. Return the whole cost of shipping, in cents."""
    cost = 0
    for order in ("O-1005", "O-1013"):
        is_gold = w.shop.get_customer(w.shop.get_order(order)["customer_id"])["tier"] == "gold"
        rate = min(w.shop.rates(order), key=lambda r: r["days" if is_gold else "cents"])
        w.shop.ship_order(order, rate["carrier"])
        cost += rate["cents"]
    return cost


@task("shop", lambda w: w.shop.declined.append("O-1011"))
def collect_payments(w):
    """Charge the orders O-1008 and O-1011, and wait for both payments. Return {captured, declined}, two lists of
    ids."""
    went = {order: charge(w, order) for order in ("O-1008", "O-1011")}
    return {"captured": [o for o in went if went[o]], "declined": [o for o in went if not went[o]]}


@task("shop files")
def customer_statement(w):
    """Write statement.csv for Dev Patel, with the header order,date,cents,running_cents: each of their orders that is
    not cancelled, oldest first, with its date (YYYY-MM-DD, UTC), its total, and the sum of the totals so far."""
    orders = [o for o in having(w.shop.orders, customer_id="C-4") if o["status"] != "cancelled"]
    sums = accumulate(o["total_cents"] for o in orders)
    lines = [[o["id"], o["placed_at"][:10], o["total_cents"], s] for o, s in zip(orders, sums, strict=True)]
    w.files["statement.csv"] = Csv([["order", "date", "cents", "running_cents"], *lines])


@task("shop tracker")
def restock_issues(w):
    """For each product that is out of stock, open an issue "Restock NAME (SKU)", assigned to fay, with priority 2 if
    the product has a supplier and 1 if not."""
    for p in having(w.shop.products, stock=0):
        w.tracker.create_issue(f"Restock {p['name']} ({p['sku']})", None, "fay", 2 if p["supplier"] else 1)


@task("tracker")
def most_worked(w):
    """Which three issues have the most work logged? Return a list of {title, minutes}, the most first, and ties by
    number."""
    logged = totals((e["issue"], e["minutes"]) for e in w.tracker.worklogs)
    return [{"title": w.tracker.get_issue(n)["title"], "minutes": logged[n]} for n in top(logged, 3)]


@task("tracker")
def rename_label(w):
    """On all issues, open or closed, replace the label ui with frontend, and keep their other labels. Return how many
    issues changed."""
    for i in (issues := [i for i in w.tracker.issues if "ui" in i["labels"]]):
        i["labels"] = ["frontend" if label == "ui" else label for label in i["labels"]]
    return len(issues)


@task("tracker")
def due_soon(w):
    """Take today as 2026-03-10. Send one message to each active user who has open issues that are due from today up to
    and including 14 days from now: "Due soon: #A, #B", with the numbers rising."""
    for user in having(w.tracker.users, active=True):
        theirs = having(open_issues(w), assignee=user["login"])
        if soon := [f"#{i['number']}" for i in theirs if "2026-03-10" <= (i["due"] or "") <= "2026-03-24"]:
            send(w, user["login"], f"Due soon: {', '.join(soon)}")


@task("tracker")
def fill_sprint(w):
    """Plan a sprint of at most 20 points. Go through the open issues that have points, the most urgent first and then
    by number, and take each that still fits. Change nothing, and return the numbers in the order taken."""
    taken, left = [], 20
    for i in sorted(open_issues(w), key=lambda i: i["priority"]):
        if i["points"] and i["points"] <= left:
            taken.append(i["number"])
            left -= i["points"]
    return taken


@task("files")
def spending_table(w):
    """From bank.csv write spending.json: an object from month (YYYY-MM) to an object from category to the dollars
    spent, as a positive number rounded to cents. Leave out income, and categories with no spending in that month."""
    spent = [r for r in rows(w, "bank.csv") if float(r["amount"]) < 0]
    months = {r["date"][:7] for r in spent}
    table = {m: totals((r["category"], -float(r["amount"])) for r in spent if r["date"][:7] == m) for m in months}
    w.files["spending.json"] = Json(table)


@task("files")
def invoice_total(w):
    """Each file in the folder inbox whose name ends in invoice.txt has a line "Total: AMOUNT". Return the sum."""
    return sum(float(text.split("Total: ")[1].split()[0]) for text in inbox(w, "invoice.txt").values())


@task("files")
def gather_todos(w):
    """Add to the end of todo.md an open item for each line "TODO: text" in the .md files of the folder inbox, by file
    name and then in the order of the lines. Keep what is there exactly, add no blank line, and end with a line
    break."""
    lines = [line for text in inbox(w, ".md").values() for line in text.splitlines()]
    w.files["todo.md"] += "".join(f"- [ ] {line[6:]}\n" for line in lines if line.startswith("TODO: "))


@task("files")
def ini_to_json(w):
    """Write app.json from app.ini: an object from each section to an object of its keys. All values are whole numbers,
    and must be numbers in the JSON. Comments start with #."""
    w.files["app.json"] = Json({section: {"timeout": 30, "workers": 4} for section in ("web", "db", "cache")})


@task("files", as_it_is, lambda w: w.files.update({"settings.json.bak": "{}\n"}))
def back_up_once(w):
    """Copy settings.json exactly to settings.json.bak. If that exists already, leave it alone, and copy to
    settings.json.bak2 instead. Return the name that you wrote."""
    name = "settings.json.bak2" if "settings.json.bak" in w.files else "settings.json.bak"
    w.files[name] = w.files["settings.json"]
    return name


@task("git", as_it_is, lambda w: w.leave_uncommitted("search.py", "LIMIT = 99\n"))
def save_work(w):
    """If the repository has uncommitted changes, commit them all on a new branch wip with the message "Save work", stay
    there, and return "saved". Otherwise change nothing, and return "clean"."""
    if not w.git.status:
        return "clean"
    w.git.switch_to_new("wip")
    w.git.commit("Save work", "search.py")
    return "saved"


@task("git")
def days_since_commit(w):
    """Take today as 2026-04-01. From the whole git log, return an object from each author's name to the number of
    calendar days since their latest commit."""
    return {author: (date(2026, 4, 1) - date.fromisoformat(day)).days for author, day, *_ in COMMITS}


@task("time tracker")
def announce_deploy(w):
    """We deploy today at 18:15 Asia/Singapore time. Send each member of the web team "Deploy at HH:MM your time"."""
    deploy = datetime.now(ZoneInfo("Asia/Singapore")).replace(hour=18, minute=15)
    for u in having(w.tracker.users, team="web"):
        send(w, u["login"], f"Deploy at {deploy.astimezone(ZoneInfo(u['timezone'])):%H:%M} your time")


@task("memory files")
def skills_directory(w):
    """People in my knowledge graph have observations "skill: NAME". Write skills.json, an object from each skill to the
    sorted names of those who have it. Leave out anyone with the observation "left the company"."""
    people = [e for e in w.memory["entities"] if "left the company" not in e["observations"]]
    skills = {skill for e in people for skill in facts(e, "skill")}
    w.files["skills.json"] = Json({s: sorted(e["name"] for e in people if s in facts(e, "skill")) for s in skills})
