"""Knows the lines of an order that are no products, such as postage and fees, by their titles and ids."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.ids import read_id
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import ITEM_ID, TITLE

# The patterns are of a whole name, in lower case and with one space after each word.
_SENDING = (
    "postage|shipping|carriage|delivery|freight|p p|s h|versand(kosten)?|porto ?kosten"
    "|frais de (port|livraison)|gastos de env[ií]o|spese di spedizione|verzendkosten"
)
_CHARGES = "(sur)?charges?|fees?|costs?|rates?|adjustments?|refunds?"
_MONEY = (
    "(sur)?charges?|fees|discounts?|coupons?|vouchers?|rounding|vat|sales tax|bad debt|store credit"
    "|gift (cards?|certificates?)|(manual|price|order) (adjustment|entry)|rabatt|gutschein|geb[üu]hren"
)
_QUALIFIERS = (
    "standard|std|express|economy|priority|next|same|day|overnight|saturday|first|second|class|free|flat|extra"
    "|additional|local|domestic|international|ground|tracked|uk|eu|us|and|packing|packaging|handling|protection"
    "|insurance|bank|card|payment|transaction|processing|service|admin|order|return|adjust|e|gift|code|promo"
    r"|eur|usd|gbp|\d+"
)
_KNOWN = f"(({_QUALIFIERS}|{_SENDING}|{_CHARGES}|{_MONEY}) )"
PLAINLY = (
    f"^{_KNOWN}*({_SENDING}|{_MONEY}) {_KNOWN}*$"  # "Next day delivery"
    f"|^{_KNOWN}+({_CHARGES}) {_KNOWN}*$"  # "Handling fee"
    rf"|^(\S+ )?gift voucher {_KNOWN}*$"
)
# Products may have these names too, so they count only under an id that is unlike those of products.
PERHAPS = (
    "^(manual|samples?|adjustments?|tips?|gratuity|tax(es)?|dut(y|ies)|deposit|handling|packaging|rounding) $"
    r"|^(\S+ )?(postage|shipping|fees?|charges?|commissions?|discount|voucher) $"
)
BARE_IDS = r"^(post|ship|[a-z]+fees?) $"  # likewise, of items that have no title


def find_by_name(items: pa.Table) -> pa.Table:
    """Of a table of distinct ids and their titles, the rows that seem to be no products.

    Where most items have such names, they are what this shop sells.
    """
    ids, titles = _words(items[ITEM_ID]), _words(items[TITLE])
    is_untitled = pc.equal(titles, ids)
    plainly = pc.or_(_matches(titles, PLAINLY), _matches(ids, PLAINLY))
    perhaps = pc.if_else(is_untitled, _matches(ids, f"{PERHAPS}|{BARE_IDS}"), _matches(titles, PERHAPS))
    has_digit = _matches(ids, r"\d")
    products = has_digit.filter(pc.invert(pc.or_(plainly, perhaps)))
    if not len(products) or pc.mean(plainly).as_py() > 0.5:
        return items[:0]
    if pc.mean(products).as_py() > 0.5:
        return items.filter(pc.or_(plainly, pc.and_not(perhaps, has_digit)))
    return items.filter(plainly)


def set_aside(items: pa.Table, settings: Settings, by_name: bool) -> dict[str, str]:
    """The lines that are no products, each with its title or else its id. The settings overrule names."""
    given = [read_id(item_id) for item_id in settings.not_products]
    found = items.filter(pc.field(ITEM_ID).isin(pa.array(given, pa.string()))).to_pylist()
    found += find_by_name(items).to_pylist() if by_name else []
    titles = {item_id: item_id for item_id in given}
    titles |= {item[ITEM_ID]: item[TITLE] for item in found}
    kept = set(map(read_id, settings.products))
    return {item_id: titles[item_id] for item_id in sorted(titles) if item_id not in kept}


def describe(titles: dict[str, str]) -> str:
    named = (item_id if title == item_id else f"{item_id} ({title})" for item_id, title in titles.items())
    return f"Set aside as no products: {', '.join(named)}. --product ID keeps one; --not-product adds one."


def without(items: pa.Table, item_ids: Sequence[str]) -> pa.Table:
    return items.filter(~pc.field(ITEM_ID).isin(pa.array(item_ids, pa.string())))


def _words(names: pa.ChunkedArray) -> pa.ChunkedArray:
    spaced = pc.replace_substring_regex(pc.utf8_lower(names), r"[^\pL\pN]+", " ")
    return pc.binary_join_element_wise(pc.utf8_trim_whitespace(spaced), "", " ")


def _matches(names: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(names, pattern)
