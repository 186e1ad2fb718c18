"""The second round of tasks."""

from datetime import date, datetime, timedelta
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
    relate,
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
def stock_value(w):
    """What is all our stock worth at today's prices? Return the number, in dollars, rounded to cents."""
    return sum(p["price"] * p["stock"] for p in w.shop.products)


@task("shop")
def best_sellers(w):
    """Which four products sold the most units, over all orders that are not cancelled? Return a list of {name, units},
    the most first, and ties by SKU."""
    sold = totals((x["sku"], x["quantity"]) for o in w.shop.orders if o["status"] != "cancelled" for x in o["lines"])
    return [{"name": w.shop.get_product(sku)["name"], "units": sold[sku]} for sku in top(sold, 4)]


@task("shop")
def loyalty_credit(w):
    """Give each gold customer store credit of 3% of the total of their shipped orders, rounded down to a whole cent, in
    one credit each. Skip those with no shipped orders."""
    for c in having(w.shop.customers, tier="gold"):
        if spent := sum(o["total_cents"] for o in having(w.shop.orders, status="shipped", customer_id=c["id"])):
            w.shop.add_credit(c["id"], spent * 3 // 100)


@task("shop")
def order_again(w):
    """The customer with the email bru@example.com wants the same goods again as in their most recent order, whatever
    its status. Place that order, leaving out lines for which we lack the stock, and return its total in dollars."""
    last = having(w.shop.orders, customer_id="C-2")[-1]
    lines = [x for x in last["lines"] if x["quantity"] <= w.shop.get_product(x["sku"])["stock"]]
    return w.shop.create_order("C-2", lines).structured_content["total_cents"] / 100


@task("shop")
def ship_coupon_orders(w):
    """Ship by swift every paid order that used a coupon. Return their ids."""
    orders = [o["id"] for o in having(w.shop.orders, status="paid") if "coupon" in o]
    for order in orders:
        w.shop.ship_order(order, "swift")
    return AnyOrder(orders)


@task("shop")
def shipping_estimate(w):
    """What would it cost to ship the orders O-1005 and O-1010, each with its cheapest carrier? Do not ship them. Return
    the sum in dollars."""
    return sum(min(r["cents"] for r in w.shop.rates(order)) for order in ("O-1005", "O-1010")) / 100


@task("shop", as_it_is, lambda w: w.shop.declined.append("O-1046"))
def buy_and_pay(w):
    """Order one P-102 for customer C-5, charge it, and wait for the payment. Return the order's id if it goes through.
    If it is declined, cancel the order, and stop with an error that gives the payment's reason."""
    w.shop.create_order("C-5", [{"sku": "P-102", "quantity": 1}])
    if not charge(w, "O-1046"):
        w.shop.cancel_order("O-1046")
        raise Stop("insufficient funds")
    return "O-1046"


@task("shop files")
def apply_prices(w):
    """Set the shop's prices from prices.csv. Skip the SKUs that the shop does not know, and return those as a list."""
    known = by("sku", w.shop.products)
    for row in rows(w, "prices.csv"):
        if row["sku"] in known:
            w.shop.update_product(row["sku"], price=float(row["price"]))
    return AnyOrder(row["sku"] for row in rows(w, "prices.csv") if row["sku"] not in known)


def _enough_delivered(w):
    for p in w.shop.products:
        p["stock"] += 16


def _one_short(w):
    _enough_delivered(w)
    w.shop.update_product("P-103", stock=13)


@task("shop files", _enough_delivered, _one_short)
def recall_delivery(w):
    """The goods in delivery.csv were recalled: take them out of the shop's stock. If that would put any product below
    zero, change nothing at all, and stop with an error that names its SKU."""
    recalled = totals((r["sku"], int(r["quantity"])) for r in rows(w, "delivery.csv"))
    if short := [sku for sku, count in recalled.items() if count > w.shop.get_product(sku)["stock"]]:
        raise Stop(*short)
    for sku, count in recalled.items():
        w.shop.get_product(sku)["stock"] -= count


@task("shop files")
def monthly_sales(w):
    """Write sales.csv, with the header month,orders,dollars, and a row for each month (YYYY-MM, UTC), oldest first,
    with the count and the total of its paid and shipped orders."""
    orders = [o for o in w.shop.orders if o["status"] in ("paid", "shipped")]
    counts = totals((o["placed_at"][:7], 1) for o in orders)
    cents = totals((o["placed_at"][:7], o["total_cents"]) for o in orders)
    w.files["sales.csv"] = Csv([["month", "orders", "dollars"], *([m, counts[m], cents[m] / 100] for m in counts)])


@task("shop files")
def large_in_export(w):
    """Export the shipped orders, and save as large.csv the header and only the rows with a total over 150 dollars."""
    header, *lines = [line.split(",") for line in w.shop.csv_of("shipped").splitlines()]
    w.files["large.csv"] = Csv([header, *([a, b, float(total)] for a, b, total in lines if float(total) > 150)])


@task("tracker")
def label_counts(w):
    """How many issues, open or closed, carry each label? Return an object from label to count, with "none" for the
    issues that have no label."""
    return totals((label, 1) for i in w.tracker.issues for label in i["labels"] or ["none"])


@task("tracker")
def escalate_bugs(w):
    """Make each open issue with the label bug one step more urgent, unless it is most urgent already. On those that you
    change, comment "Priority OLD -> NEW", with the two numbers."""
    for i in open_issues(w):
        if "bug" in i["labels"] and (old := i["priority"]) > 1:
            i["priority"] -= 1
            w.tracker.add_comment(i["number"], f"Priority {old} -> {old - 1}")


@task("tracker")
def share_out(w):
    """Deal out the unassigned open issues, by rising number, to ana, ben and fay in turn, starting with ana."""
    for at, i in enumerate([i for i in open_issues(w) if not i["assignee"]]):
        i["assignee"] = ["ana", "ben", "fay"][at % 3]


@task("tracker")
def over_estimate(w):
    """A point is worth two hours. On which issues was more work logged than their points allow? Ignore those without
    points. Return their numbers, rising."""
    logged = totals((e["issue"], e["minutes"]) for e in w.tracker.worklogs)
    return [i["number"] for i in w.tracker.issues if i["points"] and logged.get(i["number"], 0) > i["points"] * 120]


@task("tracker")
def ask_once(w):
    """Comment "Any news?" on each of the issues 2, 4, 5 and 7, unless it has a comment with just that text already.
    Some may have no comments. Return how many comments you added."""
    quiet = [n for n in (2, 4, 5, 7) if not having(w.tracker.list_comments(n), body="Any news?")]
    return len([w.tracker.add_comment(number, "Any news?") for number in quiet])


@task("tracker")
def follow_up(w):
    """Open an issue "Follow-up: TITLE", with the title of issue 7, and with the same labels and priority, assigned to
    cy. Then send cy one message, "Please see #N", with the new issue's number."""
    old = w.tracker.get_issue(7)
    w.tracker.create_issue(f"Follow-up: {old['title']}", old["labels"], "cy", old["priority"])
    send(w, "cy", f"Please see #{len(w.tracker.issues)}")


@task("tracker", as_it_is, lambda w: w.tracker.failing.update(nightly=["test_sync", "test_undo"]))
def report_build(w):
    """Build the branch nightly and wait for it. For each test that fails, open an issue "Fix TEST", with the label bug
    and priority 1. Return "passed" or "failed"."""
    for test in (failed := build(w, "nightly")):
        w.tracker.create_issue(f"Fix {test}", ["bug"], priority=1)
    return "failed" if failed else "passed"


@task("tracker files")
def ready_list(w):
    """Write ready.md, with a line "- #NUMBER TITLE (ASSIGNEE)" for each open issue of milestone v1 that no open issue
    blocks, the most urgent first and then by number. Write "unassigned" where there is no assignee's login."""
    numbers = by("number", open_issues(w)).keys()
    ready = [i for i in having(open_issues(w), milestone="v1") if not numbers & set(i["blocked_by"])]
    ready.sort(key=lambda i: i["priority"])
    w.files["ready.md"] = Text([f"- #{i['number']} {i['title']} ({i['assignee'] or 'unassigned'})" for i in ready])


@task("tracker")
def no_weekends(w):
    """Move the due date of each open issue that is due on a Saturday or Sunday to the Monday after."""
    for i in open_issues(w):
        if i["due"] and (day := date.fromisoformat(i["due"])).weekday() > 4:
            i["due"] = str(day + timedelta(days=7 - day.weekday()))


@task("files")
def first_overdraft(w):
    """My account stood at 950.00 before the first row of bank.csv. After which row was it first below zero? Return
    {date, payee, balance}, with the balance rounded to cents."""
    balance = 950
    for row in rows(w, "bank.csv"):
        if (balance := balance + float(row["amount"])) < 0:
            break
    return {"date": row["date"], "payee": row["payee"], "balance": balance}


@task("files")
def company_sheet(w):
    """From contacts.csv write companies.csv, with the header company,contacts,with_email: each company, sorted by name,
    its number of rows, and how many of those have an email."""
    contacts = rows(w, "contacts.csv")
    counts, mailed = (
        totals((c["company"], 1) for c in contacts),
        totals((c["company"], bool(c["email"])) for c in contacts),
    )
    lines = [[name, counts[name], mailed[name]] for name in sorted(counts)]
    w.files["companies.csv"] = Csv([["company", "contacts", "with_email"], *lines])


@task("files")
def merge_settings(w):
    """Write merged.json: settings.json with the values of overrides.json on top. Both have an object under server,
    which is to be merged key by key in the same way."""
    base, more = rows(w, "settings.json"), rows(w, "overrides.json")
    w.files["merged.json"] = Json(base | more | {"server": base["server"] | more["server"]})


@task("files")
def clear_done(w):
    """Remove the lines of done items from todo.md, leaving the rest exactly as it is. Return the removed items'
    texts."""
    lines = w.files["todo.md"].splitlines(keepends=True)
    w.files["todo.md"] = "".join(line for line in lines if not line.startswith("- [x]"))
    return AnyOrder(line[6:].strip() for line in lines if line.startswith("- [x]"))


@task("files")
def mean_latency(w):
    """For each path in access.log, what is the mean time of its requests with status 200? Return an object from path to
    milliseconds, rounded to one decimal."""
    lines = [line.split() for line in w.files["access.log"].splitlines() if " 200 " in line]
    counts, sums = totals((x[2], 1) for x in lines), totals((x[2], int(x[4])) for x in lines)
    return {path: round(sums[path] / counts[path], 1) for path in counts}


@task("files")
def rename_supplier(w):
    """Replace every "Norda" with "Nordica" in the .md files of the folder inbox, and change nothing else in them.
    Return the names of the files that changed, without the folder."""
    changed = {name: text for name, text in inbox(w, ".md").items() if "Norda" in text}
    w.files |= {f"inbox/{name}": text.replace("Norda", "Nordica") for name, text in changed.items()}
    return AnyOrder(changed)


@task("files", as_it_is, lambda w: w.files.update({"counter.txt": "41\n"}))
def next_number(w):
    """counter.txt has one line with a whole number. Raise it by one, and return the new number. If the file does not
    exist, create it with 1."""
    number = int(w.files.get("counter.txt", 0)) + 1
    w.files["counter.txt"] = Text([str(number)])
    return number


@task("files")
def shifts_in_utc(w):
    """List the shifts in shifts.json by when they really start, earliest first. Return a list of {who, start}, with
    start in UTC as "YYYY-MM-DD HH:MM"."""
    starts = [
        (datetime.fromisoformat(s["start"]).astimezone(ZoneInfo("UTC")), s["who"]) for s in rows(w, "shifts.json")
    ]
    return [{"who": who, "start": f"{start:%Y-%m-%d %H:%M}"} for start, who in sorted(starts)]


@task("git files", lambda w: w.leave_uncommitted("search.py", "LIMIT = 99\n"))
def changelog_entry(w):
    """In repo/CHANGELOG.md, put the line "- Upload" right under the heading "## V", where V is the one line of
    repo/VERSION. Leave the rest exactly as it is. Commit only that file, as "Update the changelog for V"."""
    w.files["repo/CHANGELOG.md"] = w.files["repo/CHANGELOG.md"].replace("1.4.9\n", "1.4.9\n- Upload\n")
    w.git.commit("Update the changelog for 1.4.9", "CHANGELOG.md")


@task("git")
def busiest_month(w):
    """In the whole git log, which month has the most commits? Return {month, commits}, with the month as YYYY-MM."""
    counts = totals((day[:7], 1) for _, day, *_ in COMMITS)
    return {"month": (month := top(counts, 1)[0]), "commits": counts[month]}


@task("git files")
def release_notes(w):
    """Write notes.md (outside the repository) from the whole git log: the line "Features", then "- TEXT" for each
    message "feat: TEXT", then the line "Fixes", and the same for "fix: TEXT". Oldest first, and no blank lines."""

    def listed(start):
        return [f"- {message.removeprefix(start)}" for _, _, message, _ in COMMITS if message.startswith(start)]

    w.files["notes.md"] = Text(["Features", *listed("feat: "), "Fixes", *listed("fix: ")])


@task("time tracker")
def in_office_hours(w):
    """I want a call today at 08:00 Africa/Lagos time. For which active users is that from 09:00 up to 15:00 on their
    own clock? Return their full names, sorted."""
    call = datetime.now(ZoneInfo("Africa/Lagos")).replace(hour=8, minute=0)
    users = having(w.tracker.users, active=True)
    return sorted(u["name"] for u in users if 9 <= call.astimezone(ZoneInfo(u["timezone"])).hour < 15)


@task("memory")
def budget_by_person(w):
    """Each project in my knowledge graph has an observation "budget: N". For each person with works_on relations, add
    up the budgets of those projects. Return an object from name to sum."""
    entities = by("name", w.memory["entities"])
    return totals((who, int(facts(entities[what], "budget")[0])) for who, what in related(w, "works_on"))


@task("memory")
def replace_leaver(w):
    """In my knowledge graph, one person has the observation "left the company". Give Pia a works_on relation to all
    that this person works_on, and then delete the person."""
    for who, what in related(w, "works_on"):
        if who == "Otto":
            relate(w, "Pia", "works_on", what)
    w.memory["entities"] = [e for e in w.memory["entities"] if e["name"] != "Otto"]
    w.memory["relations"] = [r for r in w.memory["relations"] if r["from"] != "Otto"]


@task("memory tracker")
def remember_teams(w):
    """Add the tracker's active users to my knowledge graph: an entity of type person under each full name, with the
    observation "login: LOGIN"; an entity of type team, without observations, under the name of each of their teams; and
    a member_of relation from each person to their team."""
    for u in (users := having(w.tracker.users, active=True)):
        remember(w, u["name"], "person", f"login: {u['login']}")
        relate(w, u["name"], "member_of", u["team"])
    for team in by("team", users):
        remember(w, team, "team")
