"""A placement's report. It adds up tallies, so its cost does not grow with the number of impressions."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Float, func, literal, literal_column, select
from sqlalchemy.orm import Session

from recsys_meta.errors import UserError
from recsys_store.database import Database
from recsys_store.expiry import REPORT_DAYS
from recsys_store.tables import Tally
from recsys_store.tallies import FIGURES, Facet, day_of

EPOCH = date(1970, 1, 1)
DECIMALS = 6  # of revenue. Beyond them lies only the error of adding floats
MOST_ITEMS = 1_000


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


class PlacementTotals(Figures):
    placement: str
    lists: int = Field(description="How many were served.")


class PlacementReport(PlacementTotals):
    dataset: str
    days: int = Field(description="Today and those before it.")
    new_items: Figures = Field(description="The part of items that were new to the model when served.")
    by_day: list[DayFigures] = Field(description="Oldest first, with the days on which nothing happened.")
    by_item: list[ItemFigures] = Field(description="By revenue; those without any by clicks, or impressions.")
    worst_items: list[ItemFigures] = Field(description="By the clicks that they lack for the row's rate.")
    by_position: list[PositionFigures]


@dataclass(frozen=True)
class Earnings:
    database: Database

    def report(
        self, dataset: str, placement: str, days: int = 30, items: int = 100, worst: int = 0
    ) -> PlacementReport:
        """What a placement has earned. One that has served nothing has zeros.

        Args:
            dataset, placement: Their names.
            days: How many, up to and with today.
            items: How many `by_item` holds at most.
            worst: And `worst_items`. To find any, every item's counters are read.

        Example:
            home.earnings.report("shop", "home", days=7).revenue
        """
        span = _last(days)
        for name, count in ("items", items), ("worst", worst):
            if not 0 <= count <= MOST_ITEMS:
                raise UserError(f"{name} must be from 0 to {MOST_ITEMS:,}", name)
        # Naming each day lets an index lead straight to its rows.
        own = Tally.day.in_(span) & (Tally.dataset == dataset) & (Tally.placement == placement)
        with self.database.session() as session:
            by_day = _sums(session, own, "all", Tally.day)
            new = _sums(session, own, "new", Tally.day)
            by_position = _sums(session, own, "position", Tally.value)
            best = _best_items(session, own, items)
            whole = _figures(by_day.values())
            weakest = _worst_items(session, own, worst, whole["click_rate"])
            by_item = _sums(session, own & Tally.value.in_([*best, *weakest]), "item", Tally.value)
        named = {item_id: ItemFigures(item_id=item_id, **_figures([row])) for item_id, row in by_item.items()}
        return PlacementReport(
            dataset=dataset,
            placement=placement,
            days=days,
            lists=sum(row.lists for row in by_day.values()),
            **whole,
            new_items=Figures(**_figures(new.values())),
            by_day=[_day(day, [by_day[day]] if day in by_day else []) for day in span],
            by_item=[named[item_id] for item_id in best],
            worst_items=[named[item_id] for item_id in weakest],
            by_position=[
                PositionFigures(position=position, **_figures([by_position[position]]))
                for position in sorted(by_position, key=int)
            ],
        )

    def totals(self, dataset: str, placements: Collection[str], days: int = 30) -> list[PlacementTotals]:
        """Of those placements that have any figures, by revenue and then by clicks."""
        own = Tally.day.in_(_last(days)) & (Tally.dataset == dataset) & Tally.placement.in_(placements)
        with self.database.session() as session:
            sums = _sums(session, own, "all", Tally.placement)
        found = [
            PlacementTotals(placement=name, lists=row.lists, **_figures([row])) for name, row in sums.items()
        ]
        return sorted(found, key=lambda each: (-each.revenue, -each.clicks, -each.lists, each.placement))


def _last(days: int) -> range:
    if not 1 <= days <= REPORT_DAYS:
        raise UserError(f"days must be from 1 to {REPORT_DAYS}, for which the figures are kept", "days")
    today = day_of(time.time())
    return range(today - days + 1, today + 1)


def _sums(session: Session, own: ColumnElement[bool], facet: Facet, by: Any) -> dict[Any, Any]:
    sums = (func.sum(getattr(Tally, name)).label(name) for name in FIGURES)
    query = select(by, *sums).where(own, Tally.facet == facet).group_by(by)
    return {row[0]: row for row in session.execute(query)}


def _best_items(session: Session, own: ColumnElement[bool], count: int) -> list[str]:
    best: list[str] = []
    for figure in Tally.revenue, Tally.clicks, Tally.impressions:
        if len(best) < count:
            has_any = figure > literal_column("0")  # as its index says it
            query = select(Tally.value).where(own, Tally.facet == "item", has_any).group_by(Tally.value)
            leaders = session.scalars(query.order_by(func.sum(figure).desc(), Tally.value).limit(count))
            best = list(dict.fromkeys([*best, *leaders]))
    return best[:count]


def _worst_items(session: Session, own: ColumnElement[bool], count: int, rate: float | None) -> list[str]:
    """Those that are at least one click short of what the row's rate would give their impressions."""
    if not count or not rate:
        return []
    lacking = func.sum(Tally.impressions) * literal(rate, Float) - func.sum(Tally.clicks)
    query = select(Tally.value).where(own, Tally.facet == "item").group_by(Tally.value).having(lacking >= 1)
    return list(session.scalars(query.order_by(lacking.desc(), Tally.value).limit(count)))


def _day(day: int, rows: Collection[Any]) -> DayFigures:
    return DayFigures(day=EPOCH + timedelta(day), lists=sum(row.lists for row in rows), **_figures(rows))


def _figures(rows: Collection[Any]) -> dict[str, Any]:
    impressions = int(sum(row.impressions for row in rows))
    clicks = int(sum(row.clicks for row in rows))
    return {
        "impressions": impressions,
        "clicks": clicks,
        "click_rate": clicks / impressions if impressions else None,
        "orders": sum(row.orders for row in rows),
        "revenue": round(sum(row.revenue for row in rows), DECIMALS) + 0,  # which turns -0.0 into 0.0
    }
