"""A placement's report. It adds up tallies, so its cost does not grow with the number of impressions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select

from recsys_meta.errors import UserError
from recsys_store.database import Database
from recsys_store.expiry import REPORT_DAYS
from recsys_store.tables import Tally
from recsys_store.tallies import Facet, day_of

EPOCH = date(1970, 1, 1)
DECIMALS = 6  # of revenue. Beyond them lies only the error of adding floats
SUMS = {
    name: func.sum(getattr(Tally, name)).label(name)
    for name in ("lists", "impressions", "clicks", "orders", "revenue")
}


class Figures(BaseModel):
    impressions: int
    clicks: int
    click_rate: float | None = Field(description="Clicks for each impression. Null without any of those.")
    orders: int = Field(description="With a credited line. Each counts once.")
    revenue: float = Field(description="Of the credited lines, less their refunds.")


class DayFigures(Figures):
    day: date = Field(description="In UTC.")
    lists: int


class ItemFigures(Figures):
    item_id: str


class PositionFigures(Figures):
    position: int = Field(description="From 1.")


class PlacementReport(Figures):
    dataset: str
    placement: str
    days: int = Field(description="Today and those before it.")
    lists: int = Field(description="How many were served.")
    new_items: Figures = Field(description="The part of items that were new to the model when served.")
    by_day: list[DayFigures] = Field(description="Oldest first, with the days on which nothing happened.")
    by_item: list[ItemFigures] = Field(description="The first by revenue, then clicks, then impressions.")
    by_position: list[PositionFigures]


@dataclass(frozen=True)
class Earnings:
    database: Database

    def report(self, dataset: str, placement: str, days: int = 30, items: int = 100) -> PlacementReport:
        """What a placement has earned. One that has served nothing has zeros.

        Args:
            dataset, placement: Their names.
            days: How many, up to and with today.
            items: How many `by_item` holds at most.

        Example:
            home.earnings.report("shop", "home", days=7).revenue
        """
        if not 1 <= days <= REPORT_DAYS:
            raise UserError(f"days must be from 1 to {REPORT_DAYS}, for which the figures are kept", "days")
        today = day_of(time.time())
        span = range(today - days + 1, today + 1)

        def sums(facet: Facet, by: Any) -> Select[Any]:
            # Naming each day lets the primary key lead straight to its rows.
            own = select(by.label("key"), *SUMS.values()).where(Tally.day.in_(span)).group_by(by)
            return own.filter_by(dataset=dataset, placement=placement, facet=facet)

        best_first = *(SUMS[name].desc() for name in ("revenue", "clicks", "impressions")), Tally.value
        queries = (
            sums("all", Tally.day),
            sums("new", Tally.day),
            sums("item", Tally.value).order_by(*best_first).limit(items),
            sums("position", Tally.value),
        )
        with self.database.session() as session:
            by_day, new, by_item, by_position = (session.execute(query).all() for query in queries)
        return PlacementReport(
            dataset=dataset,
            placement=placement,
            days=days,
            lists=sum(row.lists for row in by_day),
            **_figures(by_day),
            new_items=Figures(**_figures(new)),
            by_day=[_day(day, [row for row in by_day if row.key == day]) for day in span],
            by_item=[ItemFigures(item_id=row.key, **_figures([row])) for row in by_item],
            by_position=[
                PositionFigures(position=row.key, **_figures([row]))
                for row in sorted(by_position, key=lambda row: int(row.key))
            ],
        )


def _day(day: int, rows: Sequence[Any]) -> DayFigures:
    return DayFigures(day=EPOCH + timedelta(day), lists=sum(row.lists for row in rows), **_figures(rows))


def _figures(rows: Sequence[Any]) -> dict[str, Any]:
    impressions = int(sum(row.impressions for row in rows))
    clicks = int(sum(row.clicks for row in rows))
    return {
        "impressions": impressions,
        "clicks": clicks,
        "click_rate": clicks / impressions if impressions else None,
        "orders": sum(row.orders for row in rows),
        "revenue": round(sum(row.revenue for row in rows), DECIMALS) + 0,  # which turns -0.0 into 0.0
    }
