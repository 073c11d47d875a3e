"""A placement: the recipe for one row of a page."""

from collections.abc import Callable, Iterator, Sized
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from recsys_meta.discovery import subclasses
from recsys_meta.errors import UserError, describe
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import Kinds
from recsys_meta.inference.lists.row import rule_name
from recsys_meta.inference.lists.rules.base import Rule
from recsys_meta.inference.lists.sources.base import find_source, sources
from recsys_meta.inference.request import MOST_STUDIED, Ratings, Request
from recsys_meta.schema import Manifest
from recsys_meta.storage import Record

MOST_RULES = 100
SOURCES = tuple(name for name, source in sources().items() if source.is_placement)

if TYPE_CHECKING:
    SourceName = str
    AnyRule = Rule
else:  # whichever the folders hold
    SourceName = Literal[SOURCES]
    AnyRule = Annotated[reduce(or_, subclasses(Rule)), Field(discriminator="type")]


class Placement(Record):
    """Where a row's items come from, which may be listed, and the rules that shape it.

    Example:
        home = Placement.of({"k": 8, "rules": [{"type": "cap", "field": "brand", "most": 2}]})
        [row] = model.lists([home], ["p1", "p7"])
    """

    source: SourceName = "for_you"
    k: int = Field(10, ge=1, le=MOST_STUDIED)
    model: str | None = Field(
        None, description="Which of its dataset's models answers. By default, the usual one."
    )
    where: dict[str, Any] | None = Field(
        None, description="What every item must pass, whatever a request says."
    )
    hide: list[str] | None = Field(None, description="The roles or kinds of event whose items are left out.")
    diversity: float = Field(0.0, ge=0, le=1)
    rules: list[AnyRule] = Field([], max_length=MOST_RULES)

    @model_validator(mode="after")
    def _rules_can_hold(self) -> Self:
        k = MOST_STUDIED if find_source(self.source).keeps_all else self.k
        for number, rule in enumerate(self.rules):
            if why := rule.conflict(k, [other for other in self.rules[:number] if other.overlaps(rule)]):
                raise ValueError(f"{rule_name(number, rule)} cannot hold: {why}")
        return self

    @classmethod
    def of(cls, given: "Placement | dict[str, Any] | str") -> "Placement":
        """From its JSON as a dict, or from the name of a source.

        Raises:
            UserError: It is malformed, or its rules contradict each other.
        """
        if isinstance(given, Placement):
            return given
        try:
            return cls.model_validate({"source": given} if isinstance(given, str) else given)
        except ValidationError as error:
            raise UserError(f"this is no placement ({describe(error)})", "placement") from None

    def faults(self, catalogue: Catalogue, dataset: Manifest) -> Iterator[UserError]:
        """What it names that a model's catalogue or dataset lacks. Each `field` is the part at fault."""
        checks: dict[str, Callable[[], object]] = {}
        if self.where:
            checks["where"] = partial(catalogue.filter.matching, self.where)
        if self.hide:
            checks["hide"] = partial(Kinds(dataset.kinds, dataset.has_purchases).hiding, self.hide)
        for number, rule in enumerate(self.rules):
            checks[f"rules.{number}"] = partial(rule.check, catalogue)
        for part, check in checks.items():
            try:
                check()
            except UserError as error:
                yield UserError(f"{part}: {error}", part)

    def check(self, catalogue: Catalogue, dataset: Manifest) -> None:
        """Raise the first of its `faults`."""
        for fault in self.faults(catalogue, dataset):
            raise fault

    def described_faults(self, catalogue: Catalogue, dataset: Manifest) -> list[str]:
        """For the team: what it cannot do with this catalogue. Each begins with the part at fault."""
        faults = {fault.field: str(fault) for fault in self.faults(catalogue, dataset)}
        if "where" in faults:
            faults["where"] += ", so it lists nothing"
        elif self.where and not np.any(catalogue.allowed(where=self.where)):
            faults["where"] = "where: no item on offer passes it"
        return list(faults.values())

    def request(self, ratings: Ratings = (), **options: Any) -> Request:
        """For one user."""
        return Request(ratings, **self.options(**options))

    def options(self, **given: Any) -> dict[str, Any]:
        """A `Request`'s. Of those given, `where` narrows its own, and the others replace."""
        own: dict[str, Any] = {
            "source": self.source,
            "k": self.k,
            "usual_hide": self.hide,
            "diversity": self.diversity,
            "fixed_where": self.where,
            "rules": self.rules,
            "reasons": True,
        }
        if find_source(self.source).keeps_all and isinstance(only := given.get("only"), Sized):
            given["k"] = max(1, len(only))  # for the limits on a list's length
        return own | given
