"""What several routes take from a request's path and query."""

from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, Path, Query
from pydantic import AfterValidator
from starlette.convertors import Convertor, register_url_convertor

from recsys_api.schemas import STORABLE, Name
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import TheService
from recsys_api.settings import LONGEST_ID
from recsys_meta.data.user_index import normal_id


class Quoted(Convertor[str]):
    """`{name:quoted}` in a route: any text, percent-encoded."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("quoted", Quoted())


PathId = Annotated[str, Path(max_length=LONGEST_ID, pattern=STORABLE)]
StoredId = Annotated[PathId, AfterValidator(normal_id)]
DatasetQuery = Annotated[Name | None, Query(description="By default, the default model's.")]


async def _chosen(
    service: TheService, dataset: DatasetQuery = None, model: Name | None = None
) -> ServedModel:
    return service.models.of_dataset(dataset, model)


ChosenModel = Annotated[ServedModel, Depends(_chosen)]
