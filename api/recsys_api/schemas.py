"""The shapes that several routes share."""

from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, NotRequired

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, create_model, with_config
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from recsys_api.settings import (
    LONGEST_ID,
    LONGEST_KIND,
    MOST_CELLS,
    MOST_IDS,
    MOST_K,
    MOST_RATINGS,
    MOST_WANTED,
)
from recsys_meta.inference import request
from recsys_store.store import NAME

STORABLE = r"^[^\x00]*$"  # PostgreSQL's text holds no NUL


class OneComplaint:
    """Gives a union one plain error, in place of one for each of its members."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.custom_error_schema(handler(source), "invalid", custom_error_message=self.message)


Id = Annotated[
    Annotated[str, Field(max_length=LONGEST_ID)] | Annotated[StrictInt, Field(gt=-(2**128), lt=2**128)],
    Field(union_mode="left_to_right"),
    OneComplaint(f"An id is text of up to {LONGEST_ID} characters, or a whole number"),
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Time = Annotated[
    Number | Annotated[str, Field(max_length=64)], OneComplaint("A time is ISO 8601, or seconds since 1970")
]
Now = Annotated[Time | None, Field(description="The moment asked about. By default, the present.")]
ItemIds = Annotated[list[Id], Field(max_length=MOST_IDS, fail_fast=True)]
Cell = Annotated[
    str | int | float | Annotated[list[str | int], Field(max_length=MOST_CELLS, fail_fast=True)] | None,
    OneComplaint(f"A value is text, a number, or a list of up to {MOST_CELLS} texts"),
]
Names = Annotated[list[Annotated[str, Field(max_length=LONGEST_KIND)]], Field(max_length=MOST_CELLS)]
Profile = Annotated[dict[str, Cell], Field(max_length=MOST_CELLS)]
Name = Annotated[str, Field(pattern=f"^{NAME}$")]
Count = Annotated[int, Field(ge=1, le=MOST_K)]
Serial = Annotated[int, Field(ge=1, lt=2**31)]


@with_config(extra="forbid")
class Rating(TypedDict):
    """`rating` is left out for a dataset of purchases or clicks. `event` is a kind, such as "view"."""

    item_id: Id
    rating: NotRequired[Number | None]
    timestamp: NotRequired[Time | None]
    event: NotRequired[Annotated[str, Field(max_length=LONGEST_KIND, pattern=STORABLE)] | None]
    amount: NotRequired[Annotated[Number, Field(gt=-1e30, lt=1e30)] | None]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Rated(Body):
    ratings: list[Rating] = Field(default_factory=list, max_length=MOST_RATINGS, fail_fast=True)


class Asking(Body):
    model: str | None = Field(None, description="By default, the default model.")
    profile: Profile | None = Field(None, description="Any of the user's fields.")
    now: Now = None


def _few(wanted: Any) -> Any:
    """A model remembers its latest conditions, so they must be small."""
    values = wanted.get("not") if isinstance(wanted, dict) else wanted
    if isinstance(values, list) and len(values) > MOST_WANTED:
        raise ValueError(f"give at most {MOST_WANTED:,} values")
    return wanted


Where = Annotated[
    dict[str, Annotated[Any, AfterValidator(_few)]],
    Field(examples=[{"genres": ["Comedy"], "year": {"min": 1990}}]),
]

# What HTTP takes in place of each loose type of Python's.
SHAPES: dict[Any, Any] = {
    int: Count,
    request.ItemIds | None: ItemIds | None,
    request.Names | None: Names | None,
    request.Profile | None: Profile | None,
    request.Time | None: Time | None,
    request.Where | None: Where | None,
}


def list_options(*left_out: str, **shapes: Any) -> Any:
    """A body with a field for each option of a `Request`. `shapes` are in place of their usual ones."""
    fields: dict[str, Any] = {}
    for name, python_type, default, meaning, bounds in request.OPTIONS:
        if name in left_out:
            fields[name] = ClassVar[Any], default
        else:
            shape = shapes.get(name) or SHAPES.get(python_type, python_type)
            fields[name] = shape, Field(default, description=meaning, **bounds)
    return create_model("ListOptions", __base__=Choosing, **fields)


class Choosing(Body):
    model: str | None = Field(None, description="By default, the default model.")
    experiment: bool = Field(True, description="False keeps a preview or the like out of any experiment.")


class Listing(list_options()):  # type: ignore[misc]
    """The options of a list."""


def as_request(ratings: request.Ratings, asked: Listing) -> request.Request:
    return request.Request(ratings, *_options(asked))


_options = attrgetter(*(option.name for option in request.OPTIONS))


class Named(BaseModel):
    item_id: str
    title: str | None


class Reason(BaseModel):
    """Why an item is listed. It is true, and fit to show."""

    type: Literal["history", "repeat", "recent", "similar", "together", "popular", "new", "promoted", "other"]
    text: str = Field(examples=["Because you bought Red Teapot"])
    item_id: str | None = Field(None, description="The item that the text names, if it names one.")
    title: str | None = None
    event: str | None = Field(None, description="The kind of the user's event that the text speaks of.")


class Cause(Named):
    did: str = Field(description="What the user did with it.", examples=["bought it", "rated it 2 out of 5"])
    effect: float = Field(description="How much lower the item's score would be without this rating.")


class Recommended(Named):
    """A model of purchases or clicks predicts no rating, and gives only `score`."""

    score: float
    mean: float | None = None
    median: float | None = None
    low: float | None = None
    high: float | None = None
    p_like: float | None = None
    reason: Reason | None = None
    because: list[Cause] | None = None


class Reply(BaseModel):
    model: str
    version: int
    personalized: bool = Field(description="False when no rating counted: the answer is for an unknown user.")
    unknown_items: list[str] = Field(description="Rated ids that the model does not know.")
    unknown_events: list[str] = Field(description="Kinds that the model has not seen, read as plain events.")


class Assignment(BaseModel):
    name: str
    arm: str
    external: bool = Field(description="If true, `items` is empty: show this user a list of your own.")


class Recommendations(Reply):
    items: list[Recommended]
    experiment: Assignment | None = Field(None, description="Only for a user who is in one.")
