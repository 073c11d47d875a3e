"""Which ids are one user's.

The database keeps what a user did under the customer's id alone: a merge renames the visitor's rows, and
later ones are renamed as they are written. Datasets and archives never change, and lists are recorded under
the id that asked, so these are read by all of a user's ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from recsys_store.checked import Event
from recsys_store.database import Execute, chunks

User = tuple[str, str]  # a dataset's name, and an id in it

# Takes the dataset, the id, and the id again. It gives that one back unless it is a merged visitor's.
CUSTOMER_OF = "coalesce((SELECT user_id FROM aliases WHERE dataset = ? AND alias = ?), ?)"


def customers_of(execute: Execute, users: Iterable[User]) -> dict[User, str]:
    """For those among these who took part in a merge. A customer is their own."""
    by_dataset = defaultdict(set)
    for dataset, user_id in users:
        by_dataset[dataset].add((user_id,))
    found = {}
    for dataset, user_ids in by_dataset.items():
        for places, values in chunks(list(user_ids)):
            query = f"SELECT alias, user_id FROM aliases WHERE dataset = ? AND alias IN ({places})"
            for alias, user_id in execute(query, [dataset, *values]).fetchall():
                found[dataset, alias] = user_id
    return found


def customer_of(execute: Execute, dataset: str, user_id: str) -> str:
    """The id under which the database keeps this user's rows."""
    [(found,)] = execute(f"SELECT {CUSTOMER_OF}", (dataset, user_id, user_id)).fetchall()
    return found


def ids_of(execute: Execute, dataset: str, user_id: str) -> list[str]:
    """All ids of the user who has this one: the customer's first, and then the visitors' as they came."""
    query = f"SELECT alias FROM aliases WHERE dataset = ? AND user_id = {CUSTOMER_OF} ORDER BY id"
    return [alias for (alias,) in execute(query, (dataset, dataset, user_id, user_id)).fetchall()] or [
        user_id
    ]


def as_customers(execute: Execute, requests: Sequence[list[Event]]) -> Sequence[list[Event]]:
    """With merged visitors' events renamed, under a lock that a merge takes too.

    An event keeps its identity, so a retry from before the merge is still known.
    """
    found = customers_of(execute, {(each.dataset, each.user_id) for request in requests for each in request})
    customers = {user: customer for user, customer in found.items() if customer != user[1]}
    if not customers:
        return requests

    def renamed(event: Event) -> Event:
        customer = customers.get((event.dataset, event.user_id))
        return event._replace(user_id=customer) if customer else event

    return [list(map(renamed, request)) for request in requests]
