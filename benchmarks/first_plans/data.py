"""What the shop, the tracker, the memory, the folder and the repository hold at the start of a task."""

import json
from datetime import date, datetime, timedelta
from random import Random

_GOODS = {
    "kitchen": "Kettle Whisk Ladle Grater Teapot Skillet Peeler Colander Timer Apron Sieve Tongs",
    "garden": "Trowel Hose Rake Shears Planter Gloves Sprinkler",
    "office": "Stapler Binder Lamp Notebook Easel Ruler Marker",
}
_CUSTOMERS = (
    "Ada Brandt,Bruno Costa,Chloé Martin,Dev Patel,Elin Berg,Femi Okoro,Greta Martin,Hugo Lind,Iris O'Neil,Jon Sato"
)
_USERS = [
    ("ana", "Ana Ruiz", "web", "Asia/Tokyo", True),
    ("ben", "Ben Cole", "web", "Africa/Nairobi", True),
    ("cy", "Cy Rao", "api", "Asia/Kolkata", True),
    ("dee", "Dee Wong", "api", "America/Bogota", True),
    ("eli", "Eli Stone", "api", "Asia/Dubai", False),
    ("fay", "Fay Thapa", "ops", "Asia/Kathmandu", True),
]


def shop():
    random = Random(11)
    goods = [(category, name) for category, names in _GOODS.items() for name in names.split()]
    random.shuffle(goods)
    products = [
        {
            "sku": f"P-{101 + at}",
            "name": name,
            "category": category,
            # These endings leave no rounding of a percentage on a tie.
            "price": (dollars * 100 + random.choice([99, 49, 20, 0, 79])) / 100,
            "stock": 0 if at % 9 == 4 else random.randint(3, 40),
            "reorder_level": random.choice([5, 10, 15]),
            "supplier": random.choice(["Norda", "Kilnco", "Verdo", None]),
        }
        for at, ((category, name), dollars) in enumerate(zip(goods, random.sample(range(3, 60), 26), strict=True))
    ]
    customers = [
        {
            "id": f"C-{at + 1}",
            "name": name,
            "email": None if at in (3, 7) else f"{name[:3].lower()}@example.com",
            "country": ["DE", "BR", "FR", "US"][at % 4],
            "tier": "gold" if at % 3 == 0 else "basic",
            "credit_cents": random.choice([0, 250, 1200]),
        }
        for at, name in enumerate(_CUSTOMERS.split(","))
    ]
    orders, placed = [], datetime(2026, 1, 3)
    for at in range(45):
        placed += timedelta(minutes=random.randint(900, 4400))
        lines = [
            {"sku": each["sku"], "quantity": random.randint(1, 4), "unit_cents": round(each["price"] * 100)}
            for each in random.sample(products[:22], random.randint(1, 3))
        ]
        order = {"id": f"O-{1001 + at}", "customer_id": f"C-{random.randint(1, 9)}", "lines": lines}
        order["status"] = ["shipped", "paid", "pending", "shipped", "paid", "cancelled", "shipped", "pending"][at % 8]
        order["placed_at"] = f"{placed.isoformat()}Z"
        order["total_cents"] = sum(line["quantity"] * line["unit_cents"] for line in lines)
        orders.append(order | ({"coupon": random.choice(["SPRING", "WELCOME", "VIP"])} if at % 3 == 1 else {}))
    return {
        "products": products,
        "customers": customers,
        "orders": orders,
        "credits": [],
        "charges": [],
        "declined": [],
    }


def tracker():
    random = Random(5)
    parts, faults = ["Login", "Search", "Export", "Billing", "Upload", "Inbox"], "is slow,crashes,needs docs,times out"
    titles = [f"{part} {fault}" for part in parts for fault in [*faults.split(","), "loses data", "looks wrong"]]
    random.shuffle(titles)
    issues = [
        {
            "number": number,
            "title": title,
            "state": "closed" if number % 3 == 0 else "open",
            "priority": random.randint(1, 4),
            "labels": random.sample(["bug", "feature", "ui", "backend"], random.randint(0, 2)),
            "assignee": random.choice(["ana", "ben", "cy", "dee", "eli", None, None]),
            "points": random.choice([1, 2, 3, 5, 8, None]),
            "due": None if number % 4 == 0 else str(date(2026, 2, 15) + timedelta(days=random.randint(0, 50))),
            "blocked_by": random.sample(range(1, number), random.randint(1, 2)) if number % 3 == 2 < number else [],
        }
        | ({"milestone": random.choice(["v1", "v2"])} if number % 5 else {})
        for number, title in enumerate(titles, 1)
    ]
    worklogs = [
        {
            "issue": random.randint(1, 14),
            "login": random.choice(_USERS)[0],
            "minutes": 15 * random.randint(1, 16),
            "date": str(date(2026, 2, 10) + timedelta(days=at * 2 // 3)),
        }
        for at in range(53)
    ]
    said = [(1, "ana", "Seen again"), (1, "cy", "LGTM"), (2, "ben", "LGTM"), (5, "dee", "LGTM"), (5, "ben", "Not yet")]
    said += [(7, "cy", "Needs a test"), (5, "ana", "Any news?")]
    return {
        "issues": issues,
        "users": [dict(zip(["login", "name", "team", "timezone", "active"], user, strict=True)) for user in _USERS],
        "comments": [{"number": number, "author": author, "body": body} for number, author, body in said],
        "worklogs": worklogs,
        "messages": [],
        "builds": [],
        "failing": {},
        "limited": "cy",
    }


def memory():
    entities = [
        ("Mara", "person", ["city: Lisbon", "skill: python", "skill: sql"]),
        ("Noor", "person", ["skill: go", "city: Oslo"]),
        ("Otto", "person", ["city: Lisbon", "skill: python", "left the company"]),
        ("Pia", "person", ["skill: sql"]),
        ("Quinn", "person", ["city: Oslo", "skill: python", "mentored by Mara"]),
        ("Atlas", "project", ["status: active", "budget: 12000"]),
        ("Borealis", "project", ["budget: 4500", "status: finished"]),
        ("Comet", "project", ["status: active", "budget: 800"]),
        ("Ada Brandt", "customer", ["prefers email"]),
    ]
    relations = (
        "Mara works_on Atlas,Noor works_on Atlas,Otto works_on Borealis,Otto works_on Comet,Quinn works_on Comet,"
        "Mara works_on Borealis,Noor leads Comet,Mara leads Atlas,Pia reports_to Mara,Quinn reports_to Noor"
    )
    return {
        "entities": [dict(zip(["name", "entityType", "observations"], each, strict=True)) for each in entities],
        "relations": [
            dict(zip(["from", "relationType", "to"], each.split(), strict=True)) for each in relations.split(",")
        ],
    }


def _json(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


# A path, what a user would say of it, and its text. A task that names the path gets the sentence.
_FILES = [
    (
        "bank.csv",
        "has the header date,payee,category,amount, is in date order, and has dollars, negative for spending",
        "date,payee,category,amount\n2026-01-02,Rent Co,home,-850.00\n2026-01-05,Grocer,food,-62.35\n"
        "2026-01-15,Employer,salary,1400.00\n2026-01-19,Rail,travel,-118.10\n2026-02-02,Rent Co,home,-850.00\n"
        "2026-02-06,Grocer,food,-71.80\n2026-02-09,Airline,travel,-540.45\n2026-02-15,Employer,salary,1400.00\n"
        "2026-02-21,Cafe,food,-9.90\n2026-03-02,Rent Co,home,-875.00\n2026-03-08,Grocer,food,-48.07\n",
    ),
    (
        "contacts.csv",
        "has the header name,email,company; a field with a comma is quoted, and an email may be empty",
        'name,email,company\nLena Fox,Lena@Example.com,Norda\n"Roy, Sam",sam@example.com,"Kiln, Ltd"\n'
        'Tia Moe,,Norda\nL. Fox,lena@example.com,Verdo\nUma Das,uma@example.com,"Kiln, Ltd"\nVic Orr,,Verdo\n',
    ),
    (
        "delivery.csv",
        "has the header sku,quantity, and a SKU may come more than once",
        "sku,quantity\nP-103,12\nP-105,6\nP-103,4\nP-120,10\n",
    ),
    (
        "prices.csv",
        "has the header sku,price, in dollars",
        "sku,price\nP-102,14.50\nP-999,3.00\nP-111,7.25\nP-124,120.00\nP-404,9.99\n",
    ),
    (
        "basket.json",
        "is a list of {sku, quantity}",
        _json([{"sku": "P-101", "quantity": 2}, {"sku": "P-105", "quantity": 1}, {"sku": "P-108", "quantity": 90}]),
    ),
    (
        "settings.json",
        "is a JSON object",
        _json({"name": "Café", "debug": True, "server": {"host": "localhost", "port": 8080}, "tags": ["a"], "x": None}),
    ),
    ("overrides.json", "is a JSON object", _json({"debug": False, "server": {"port": 9000, "tls": True}, "jobs": 4})),
    (
        "shifts.json",
        "is a list of {who, start, end}, with ISO 8601 times that carry their UTC offset",
        _json(
            [
                {"who": "Kim", "start": "2026-03-02T22:00:00+01:00", "end": "2026-03-03T06:30:00+01:00"},
                {"who": "Lou", "start": "2026-03-02T18:00:00-05:00", "end": "2026-03-02T23:15:00-05:00"},
                {"who": "Kim", "start": "2026-03-28T22:00:00+01:00", "end": "2026-03-29T06:00:00+02:00"},
                {"who": "Max", "start": "2026-03-03T05:00:00+09:00", "end": "2026-03-03T09:45:00+09:00"},
            ]
        ),
    ),
    (
        "app.ini",
        "has [sections], comments, blank lines, and lines of the form key = value",
        "# timeout = 5 was too short\n[web]\ntimeout = 30\nworkers = 4\n\n[db]\nworkers = 4\ntimeout = 30\n\n"
        "[cache]\ntimeout = 30\nworkers = 4\n",
    ),
    (
        "todo.md",
        "has headings, blank lines, open items '- [ ] text' and done items '- [x] text'",
        "# Home\n\n- [ ] Fix the tap\n- [x] Pay rent\n\n# Work\n\n- [x] Book a room\n- [ ] Export crashes\n"
        "- [ ] Renew Sam's badge\n",
    ),
    (
        "access.log",
        "has lines of the form 'TIME METHOD PATH STATUS MILLISECONDS', split by single spaces",
        "".join(
            f"2026-03-01T10:{at:02}:00Z GET /{['cart', 'home', 'pay', 'home', 'help', 'cart', 'home'][at % 7]} "
            f"{[200, 500, 200, 404, 200, 503][at % 6]} {at * at * 37 % 900 + 12}\n"
            for at in range(40)
        ),
    ),
]
FORMATS = {path: f"{path} {said}." for path, said, _ in _FILES}
FILES = {path: text for path, _, text in _FILES} | {
    "inbox/2026-01-invoice.txt": "Invoice 17\nTotal: 120.50\nFrom: Norda\n",
    "inbox/2026-02-invoice.txt": "Invoice 23\nFrom: Verdo\nTotal: 80.25\n",
    "inbox/2026-02-notes.md": "# Notes\nCall Norda about Norda's rates.\n\nTODO: send the form\n",
    "inbox/2026-03-ideas.md": "# Ideas\nA bigger shelf.\n",
    "inbox/2026-03-plan.md": "# Spring plan\nTODO: ask Norda\nPaint the door.\nTODO: order seeds",
}
# Author, date, message, and the files written.
COMMITS = [
    ("Ana Ruiz", "2026-01-05", "chore: start", {"VERSION": "1.4.9\n", "README.md": "# App\n"}),
    ("Ben Cole", "2026-01-12", "feat: add search", {"search.py": "LIMIT = 10\n"}),
    ("Ana Ruiz", "2026-01-20", "fix: search limit (closes #4)", {"search.py": "LIMIT = 20\n"}),
    ("Cy Rao", "2026-01-28", "docs: add a changelog", {"CHANGELOG.md": "# Changelog\n\n## 1.4.9\n- Search\n"}),
    *[("Cy Rao", f"2026-02-0{day}", f"chore: tune step {day}", {"tune.py": f"STEP = {day}\n"}) for day in range(1, 6)],
    ("Ben Cole", "2026-02-11", "feat: add export", {"export.py": "KIND = 'csv'\n"}),
    ("Ana Ruiz", "2026-02-17", "fix: export of empty lists (closes #9)", {"export.py": "KIND = 'tsv'\n"}),
    ("Ben Cole", "2026-03-03", "fix: typo (closes #14)", {"README.md": "# The app\n"}),
    ("Ana Ruiz", "2026-03-09", "feat: add upload, see #2", {"upload.py": "SIZE = 5\n"}),
]
