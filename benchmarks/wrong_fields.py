"""Whether a field's probability, pressure and support in the input find its wrong values, on made-up support tickets.

Each ticket is put together from its own answers, so they are known without anyone labelling it.
"""

import json
import random

import numpy as np

import playground
from benchmarks import command
from playground.explain.attribution import Ablation

RESAMPLES = 2000
FEWEST = 5  # wrong values, and right ones, that a field needs for a figure of its own
FIRST = ["Maria", "Tom", "Aisha", "Kenji", "Olga", "Pedro", "Ingrid", "Samuel", "Priya", "Luc", "Nadia", "Owen"]
LAST = ["Lopez", "Becker", "Khan", "Sato", "Ivanova", "Costa", "Berg", "Okafor", "Nair", "Martin", "Haddad", "Price"]
CITIES = ["Leeds", "Porto", "Denver", "Osaka", "Lyon", "Graz", "Perth", "Tampere", "San Diego", "Cape Town"]
PRODUCTS = ["kettle", "lamp", "chair", "blender", "monitor", "backpack"]
COUNTS = {1: "one", 2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 12: "a dozen"}
PROPERTIES = {
    "customer": {"type": "string", "maxLength": 40},
    "product": {"enum": PRODUCTS},
    "quantity": {"type": "integer", "minimum": 0, "maximum": 999_999},
    "order_id": {"type": ["integer", "null"], "minimum": 0, "maximum": 999_999_999},
    "city": {"type": ["string", "null"], "maxLength": 40},
    "wants_refund": {"type": "boolean"},
}
COPIED = ("customer", "order_id", "city")  # a right value of these stands in the ticket, letter for letter
PRESET = {
    "prompt_format": "chat",
    "prompt": "Read the support ticket and reply with JSON that has these keys: customer (the writer's full name), "
    "product (what they bought), quantity (how many), order_id (the order number, or null), city (where the order "
    "was sent, or null) and wants_refund (true or false).\n\nTicket: {{ticket}}",
    "json_schema": {
        "type": "object",
        "properties": PROPERTIES,
        "required": list(PROPERTIES),
        "additionalProperties": False,
    },
    "max_tokens": 160,
    "sampling": {"temperature": 0},
}


def make_row(dice):
    """A ticket with its answers. Some facts are left out, and some sentences hold a misleading name or number."""
    name, other_name = map(" ".join, zip(dice.sample(FIRST, 2), dice.sample(LAST, 2), strict=True))
    (product, other_product), (city, other_city) = dice.sample(PRODUCTS, 2), dice.sample(CITIES, 2)
    quantity, order, refund = dice.choice(list(COUNTS)), dice.randrange(1000, 100_000), dice.random() < 0.5
    has_order, has_city = dice.random() < 0.6, dice.random() < 0.6
    goods = f"{dice.choice([quantity, COUNTS[quantity]])} {product}{'s' * (quantity > 1)}"
    facts = [
        dice.choice(["The box was crushed.", "The colour is wrong.", "Parts are missing."]),
        dice.choice(
            ["Please refund me.", "I want my money back.", "Do not send a replacement, just return my payment."]
            if refund
            else ["Please send a replacement.", "Can you repair it?", "I do not want a refund, only an exchange."]
        ),
        *[dice.choice([f"My order number is {order}.", f"This is about order #{order}."])] * has_order,
        *[dice.choice([f"It was delivered to {city}.", f"You shipped it to my flat in {city}."])] * has_city,
    ]
    distractions = [
        f"I already spoke to {other_name} in your shop.",
        f"I nearly chose a {other_product} instead.",
        f"Call me on extension {dice.randrange(1000, 10_000)}.",
        f"I have waited {dice.randrange(7, 12)} days.",
        f"My sister in {other_city} recommended you.",
    ]
    middle = facts + dice.sample(distractions, dice.randrange(3))
    dice.shuffle(middle)
    body = " ".join([dice.choice([f"I bought {goods}.", f"Last week I ordered {goods} from you."]), *middle])
    return {
        "ticket": dice.choice([f"Hello, this is {name}. {body}", f"{body} Regards, {name}"]),
        "customer": name,
        "product": product,
        "quantity": quantity,
        "order_id": order if has_order else None,
        "city": city if has_city else None,
        "wants_refund": refund,
    }


def is_right(value, truth):
    """Only a text's letter case and the spaces around it are forgiven."""
    if isinstance(value, str) and isinstance(truth, str):
        return value.strip().casefold() == truth.casefold()
    return type(value) is type(truth) and value == truth


def auroc(groups):
    """The chance that a wrong value scores higher than a right one of its own group. A tie counts half.

    A group is (scores, wrong), as two arrays. Gives NaN if no group has both kinds.
    """
    wins = pairs = 0
    for scores, wrong in groups:
        right = np.sort(scores[~wrong])
        wins += sum(np.searchsorted(right, scores[wrong], side).sum() for side in ("left", "right")) / 2
        pairs += len(right) * wrong.sum()
    return wins / pairs if pairs else np.nan


def with_interval(scores, wrong, counted, *, pooled=False):
    """All are (rows, fields). Whole rows are resampled, since one row's fields are not independent."""

    def figure(rows):
        own = scores[rows], wrong[rows], counted[rows]
        groups = [own] if pooled else zip(*(each.T for each in own), strict=True)
        return auroc((score[kept], bad[kept]) for score, bad, kept in groups)

    count = len(scores)
    resampled = list(map(figure, np.random.default_rng(0).integers(count, size=(RESAMPLES, count))))
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return f"{figure(np.arange(count)):.2f} ({low:.2f} to {high:.2f})"


def observe(row, result, losses):
    """A dictionary for each field, in the schema's order. `losses` are each step's, without each sentence."""
    ticket, fields = row["ticket"], {field.path: field for field in result.fields}
    own = [loss for (_, end), loss in losses.items() if end > result.prompt_text.index(ticket)]
    return [
        {key: getattr(field, key) for key in ("probability", "pressure", "forced", "doubtful")}
        | {
            "wrong": not is_right(field.value, row[field.path]),
            "support": max(loss[field.steps].sum() for loss in own),
            "copied": field.path in COPIED and field.value is not None,
            "absent": str(field.value).strip().casefold() not in ticket.casefold(),
        }
        for field in map(fields.get, PROPERTIES)
    ]


def report(records):
    """Each record is what `observe` gave for one finished row."""
    seen = {key: np.array([[field[key] for field in record] for record in records]) for key in records[0][0]}
    wrong, copied = seen["wrong"], seen["copied"]
    signals = {
        "low `probability`": -seen["probability"],
        "high `pressure`": seen["pressure"],
        "low among the allowed": -np.log(seen["probability"]) - seen["pressure"],
        "low support": -seen["support"],
    }

    def line(name, bad, counted=True, **keys):
        counted = np.broadcast_to(counted, bad.shape)
        enough = min(bad[counted].sum(), (~bad[counted]).sum()) >= FEWEST
        figures = [with_interval(each, bad, counted, **keys) if enough else "too few" for each in signals.values()]
        return [name, f"{bad[counted].sum()} of {counted.sum():,}", *figures]

    lines = [line(f"`{path}`", wrong, np.arange(len(PROPERTIES)) == at) for at, path in enumerate(PROPERTIES)]
    lines += [line("within each field", wrong), line("all values together", wrong, pooled=True)]
    lines += [line("invented values", seen["absent"], copied, pooled=True)]
    command.print_table(["field", "wrong", *signals], lines)
    print()
    flags = {"marked (`doubtful`)": seen["doubtful"], "not marked": ~seen["doubtful"], "`forced`": seen["forced"]}
    counts = [
        [name, f"{own.sum()} ({own.mean():.0%})", wrong[own].sum(), (copied & seen["absent"])[own].sum()]
        for name, own in flags.items()
    ]
    command.print_table(["", "values", "wrong", "invented"], counts)


def measure(model, options):
    dice, records, broken = random.Random(options.seed), [], []
    for number in range(1, options.rows + 1):
        row = make_row(dice)
        result = playground.generate(
            model, **PRESET | {"prompt": PRESET["prompt"].replace("{{ticket}}", row["ticket"])}
        )
        command.progress(number, result.finish_reason, repr(result.text))
        if result.parsed is None:
            continue
        if {field.path: field.value for field in result.fields} != json.loads(result.text):
            broken.append(f"row {number}: the fields are not those of the text {result.text!r}")
            continue
        batches = Ablation(model, result, range(len(result.steps)), "sentence").losses()  # all fields in one go
        records.append(observe(row, result, {span: loss for batch in batches for span, loss in batch.items()}))
    print(f"{len(records)} of {options.rows} replies finished.\n")
    if not records:
        return [*broken, "no reply finished"]
    report(records)
    return broken


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--rows", type=int, default=200)
    arguments.add_argument("--seed", type=int, default=0, help="of the tickets")
    command.run(arguments, measure)
