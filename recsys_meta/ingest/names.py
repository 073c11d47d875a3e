"""The names that columns usually have, in files and in data frames."""

import re
from collections.abc import Sequence

from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, SESSION, TIMESTAMP, TITLE, USER_ID

PEOPLE = (
    "user|customer|member|reviewer|client|visitor|account|buyer|shopper|reader|player|listener|person"
    "|patron|borrower|student|subscriber|viewer|kunden?|nutzer|utilisateur|usuario|cliente|utente"
)
THINGS = (
    "item|product|movie|film|book|business|article|song|track|game|recipe|anime|video|content|course"
    "|artikel|produkt|produit|producto|produto|prodotto"
)
KEYS = "id|no|nr|number|nummer|key|code"
DEEDS = "rat|review|order|purchase|event|invoice|click|transaction|unix|submit|checkout|loan|visit"
NOT_GIVEN = "av|mean|num|age|content|maturity|mpaa|imdb|credit|energy"  # "ratings" that no user gave

# Of plain names. The first pattern that fits a column wins.
USUAL = {
    USER_ID: ("userid", f"({PEOPLE})({KEYS})|id({PEOPLE})|uid", "user", f"({PEOPLE})(name)?"),
    ITEM_ID: (
        "itemid",
        "parentasin",
        f"({THINGS})({KEYS})|id({THINGS})|iid|asin|sku|isbn|stockcode",
        THINGS,
        "artist(id)?",
    ),
    RATING: (
        "rating",
        "ratings|stars?|overall",
        "score|rate|grade|vote",
        f"(?!{NOT_GIVEN}).*rating(value)?",
        r"(review|user|my|num)?(rating|stars|score)(given|(outof)?\d+(to\d+)?)?",
        "(is)?liked?|thumbs?(up)?|bewertung|sterne|[ée]toiles|estrellas|calificaci[oó]n|puntuaci[oó]n"
        "|valoraci[oó]n|avalia[cç][aã]o|valutazione|voto|beoordeling|ocena|оценка|评分|評価",
    ),
    TIMESTAMP: (
        "timestamp",
        "unixreviewtime|datetime|ratedat|ts",
        "date",
        "time|createdat|created|when",
        f"({DEEDS}).*(date|time|timestamp|edat|edon)",
        f"({DEEDS}|view|watch|play|borrow)e?d?(date|datetime|timestamp|ts|at|on)",
        f"(timestamp|date|time)(utc|ms|s|added|read|({DEEDS}|watch)(ed|ted)?)|tstamp|updatedat",
        "(bestell|kauf)?datum|zeitstempel|fecha|дата|日期|时间|日時",
    ),
    EVENT: (
        "(event|action|interaction|behaviou?r|activity|feedback|transaction)(type|name|kind)",
        "event|action|interaction|behaviou?r|activity|ereignis|aktion",
        "(order|financial|line)status",
        "status",
        "type|kind",
    ),
    AMOUNT: (
        f"(lineitem|order|{THINGS})?(quantity|qty)(ordered|purchased)?|units|menge|anzahl|quantit[ée]|cantidad",
        "(num|n|total)?(plays|listens|views|clicks|visits|purchases|scrobbles)|count|cnt|freq(uency)?"
        "|(play|listen|view|click|visit|purchase|watch|event)(count|cnt)",
        "(watch|play|view|dwell|listen|read)(ing)?(time|duration)(ms|s|secs?|seconds|minutes|forever)?|msplayed"
        "|(seconds|minutes|hours)(played|watched)?|totaldur",
        "amount|weight|eventvalue|duration(ms|s|secs?|seconds)?",
    ),
    SESSION: (
        f"(ga)?session({KEYS})?|usersession",
        f"(order|invoice|basket|cart|transaction|receipt|visit|bestell|rechnungs)({KEYS})|order|invoice|basket",
    ),
    TITLE: ("title", f"({THINGS})(title|name)", "name|titel|titre|t[ií]tulo"),
}


def fitting(header: Sequence[str], role: str) -> list[int]:
    """The places of the columns whose names fit the role best."""
    names = [plain(name) for name in header]
    for pattern in USUAL[role]:
        if places := [place for place, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return places
    return []


def key_places(header: Sequence[str], role: str, in_ratings: str) -> list[int]:
    """The same for the id of an item or user table, which may hold other ids, such as a maker's."""
    names = [plain(name) for name in header]
    for wanted in plain(in_ratings), plain(role), "id":
        if wanted in names:
            return [names.index(wanted)]
    return fitting(header, role)


def plain(name: str) -> str:
    """Without case, spaces or punctuation. RecBole's "rating:float" and "Rating (1-5)" are "rating"."""
    return re.sub(r"\(.*\)|\[.*\]|:(token|float)$|[\W_]", "", name.casefold())
