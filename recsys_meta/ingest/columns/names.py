"""The names that columns usually have, in files and in data frames."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, SESSION, TIMESTAMP, TITLE, USER_ID

CANCELLED = "cancelled"  # a column that marks the rows of that kind
VISITOR = "visitor"  # a second id, which those who are not logged in have too
FIELD = "item field "  # and then its name: a column of the log that describes the item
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
    USER_ID: (
        "userid",
        f"({PEOPLE})({KEYS})|id({PEOPLE})|uid",
        "user",
        f"({PEOPLE})(name)?",
        f"userpseudoid|anonymousid|distinctid|({PEOPLE})?email",
    ),
    ITEM_ID: (
        "itemid",
        "parentasin",
        f"({THINGS})({KEYS})|id({THINGS})|iid|asin|sku|isbn|stockcode",
        THINGS,
        "artist(id)?",
        "(lineitem|variant|item|product)sku|const|imdbid",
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
        "eventtime(stamp)?",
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
        "|(play|listen|view|click|visit|purchase|watch|event)(count|cnt)|times(played|viewed|watched|bought|ordered)",
        "(watch|play|view|dwell|listen|read)(ing)?(time|duration)(ms|s|secs?|seconds|minutes|forever)?|msplayed"
        "|(seconds|minutes|hours)(played|watched)?|totaldur",
        "amount|weight|eventvalue|duration(ms|s|secs?|seconds)?",
    ),
    CANCELLED: (
        "(is|was)?(cancell?ed|refunded|returned)(flag)?|is(return|refund)|cancell?(ed|ation)?(at|on|date)",
    ),
    SESSION: (
        f"(ga)?session({KEYS})?|usersession",
        f"(order|invoice|basket|cart|transaction|receipt|visit|bestell|rechnungs)({KEYS})|order|invoice|basket",
    ),
    TITLE: ("title", f"({THINGS})(title|name)", "name|titel|titre|t[ií]tulo"),
}
TITLE_IN_RATINGS = (
    f"({THINGS}|lineitem|artist)(title|name)",
    "title|titel|titre|t[ií]tulo",
    f"({THINGS})?(description|desc)|(artikel)?bezeichnung",
)
# The first are surely of visitors. The others may be, if their values fit.
VISITOR_IDS = (
    "(anonymous|anon|visitor|fullvisitor|cookie|browser|guest|userpseudo|domainuser)(id|uuid|token|key)",
    "(device|client|distinct|installation|gaclient)(id|uuid)|visitor|cookie",
    f"(ga|user)?(session|visit)({KEYS}|uuid|token)?",
)
TIME_HINT = re.compile(r"time|date|epoch|(^|_)(t|ts|dt|dat|at|on|day|when)(_|$)")
COUNTS = re.compile("|".join(USUAL[AMOUNT][:-1]))
ORDER_COLUMN = re.compile(  # what a log of clicks lacks
    f"{USUAL[AMOUNT][0]}|(order|invoice|receipt|transaction|purchase|bestell|rechnungs)({KEYS}|date|datum)|invoice"
    "|(unit|sales?|item|lineitem|total)?(price|preis)|revenue|(num|n|total)?purchases"
)
VAGUE = re.compile(f"{USUAL[AMOUNT][-1]}|status|type|kind")  # these may describe the item instead
MAYBE_RATING = re.compile(
    f"({PEOPLE}|my|your|is)?(feedback|label|target|y|relevance|relevant|satisfaction|opinion|preference|pref"
    "|response|reaction|sentiment|verdict|evaluation|assessment|review|mark|note|nota|nps|csat|click(ed)?"
    "|converted|recommend(ed|s)?|votedup|enjoyed|loved)(score|value|ind)?"
)
# Small numbers under these words, joined by "_", are no ratings.
NO_RATING = re.compile(
    r"(^|_)(id|no|nr|num|number|code|index|idx|unnamed|year|quarter|month|week|weekday|day|dow|hour|minute|age"
    r"|position|pos|rank|page|slot|line|step|sequence|seq|order|season|episode|track|version|size|type|category"
    r"|group|segment|tier|level|channel|device|platform|store|region|fold|split|price|cost|total|discount|tax"
    r"|vat|fee|shipping|quantity|qty|count|is|has|flag|helpful|useful|funny|cool|votes|verified)(_|$)|^$"
)

# Of the columns of an item or user table.
ID_LIKE = re.compile(f"({KEYS}|sku|isbn\\d*|asin|ean|upc|gtin|handle|slug|email)$")
FEATURE = re.compile("(?:feature|attribute|attr|property|field|meta|variable)(?:name|key|code)?|key|name")
CHANGED_AT = re.compile(
    "(last)?(updated?|modified|changed)(at|on|date|time)?|validfrom|asof|(effective|snapshot)date"
)
NO_TITLE = re.compile(
    "brand|author|artist|album|director|vendor|seller|supplier|store|file|image|categor|type|group"
)
PARENT = re.compile("(url)?handle|parent(id|sku)?|itemgroupid|productid")


def fitting(header: Sequence[str], role: str, in_ratings: bool = False) -> list[int]:
    """The places of the columns whose names fit the role best."""
    names = [plain(name) for name in header]
    patterns = TITLE_IN_RATINGS if in_ratings and role == TITLE else USUAL[role]
    if role == SESSION and "lineitemname" in names:  # Shopify's orders
        patterns = ("name",)
    spellings = [names]
    if role in (USER_ID, ITEM_ID):  # of nested records, as in "payload.product_id" and "products.id"
        paths = [name.split(".") for name in header]
        spellings.append([plain(path[-1]) for path in paths])
        spellings.append([plain(path[-2].removesuffix("s") + path[-1]) if path[1:] else "" for path in paths])
    for spelled, pattern in product(spellings, patterns):
        if places := [place for place, name in enumerate(spelled) if re.fullmatch(pattern, name)]:
            return [place for place in places if not re.fullmatch(VISITOR_IDS[0], spelled[place])] or places
    return []


def beside(header: Sequence[str], item: int | None) -> list[str]:
    """The names, with those in the item's own record written as in a flat table: "lines.qty" is "qty"."""
    record = "" if item is None else header[item].rpartition(".")[0]
    if not record:
        return list(header)
    short = ["item_name" if name == f"{record}.name" else name.removeprefix(f"{record}.") for name in header]
    return [name if new in header else new for name, new in zip(header, short, strict=True)]


def has_order_columns(header: Sequence[str]) -> bool:
    return any(ORDER_COLUMN.fullmatch(plain(name)) for name in header)


def key_places(header: Sequence[str], role: str, in_ratings: str) -> list[int]:
    """The places that may hold the id of an item or user table, the likeliest first."""
    names = [plain(name) for name in header]
    exact = [names.index(wanted) for wanted in (plain(in_ratings), plain(role), "id") if wanted in names]
    return list(dict.fromkeys([*exact, *fitting(header, role)]))


@lru_cache(4_096)
def plain(name: str) -> str:
    """Without case, spaces or punctuation. RecBole's "rating:float" and "Rating (1-5)" are "rating"."""
    return re.sub(r"\(.*\)|\[.*\]|:(token|float)(_seq)?$|[\W_]", "", name.casefold())
