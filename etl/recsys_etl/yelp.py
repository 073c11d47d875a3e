"""The Yelp Open Dataset. A business's stars and review count sum up later ratings, so they are not read."""

from collections.abc import Sequence
from dataclasses import replace

from recsys_etl.files import find, required
from recsys_etl.sources import Source, read_whole
from recsys_meta.ingest.columns.picking import RATINGS_ONLY, Named
from recsys_meta.ingest.items.fields import describe
from recsys_meta.schema import ITEM_ID, TITLE

REVIEWS = replace(RATINGS_ONLY, user="user_id", item="business_id", rating="stars", time="date")
BUSINESSES = Named(
    {ITEM_ID: ("business_id",), TITLE: ("name",), "city": ("city",), "categories": ("categories",)}
)


def read(sources: Sequence[str]) -> Source:
    files = find(sources)
    reviews = required(files, r".*review.*\.jsonl?", "Yelp reviews (yelp_academic_dataset_review.json)")
    listed = required(files, r".*business.*\.jsonl?", "Yelp businesses (yelp_academic_dataset_business.json)")
    businesses, notes = read_whole(listed, BUSINESSES)
    items = describe(businesses, ITEM_ID, {"city": "single", "categories": "multi"})
    return Source(reviews, REVIEWS, items, notes=notes)
