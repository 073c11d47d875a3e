"""What a page needs: the script, and tokens for its user."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.http.tokens import DAY, LONGEST_CUSTOMER_LIFE, Customer
from recsys_api.routers.dependencies import ChosenModel, StoredId
from recsys_api.schemas import Body

router = APIRouter(tags=["browsers"])

SCRIPT = (Path(__file__).parents[1] / "static" / "recsys.js").read_bytes()
SCRIPT_HEADERS = {"Cache-Control": "public, max-age=600", "Cross-Origin-Resource-Policy": "cross-origin"}


class Token(BaseModel):
    user_id: str
    token: str
    expires_at: int = Field(description="In seconds since 1970.")


class Validity(Body):
    seconds: int = Field(DAY, ge=1, le=LONGEST_CUSTOMER_LIFE)


@router.get("/recsys.js", include_in_schema=False)
@Policy(Level.OPEN)
async def script() -> Response:
    return Response(SCRIPT, headers=SCRIPT_HEADERS, media_type="text/javascript")


@router.post("/v1/visitors")
@Policy(Level.PUBLIC)
async def new_visitor(request: Request) -> Token:
    """A made-up id, and the token for the header `X-Visitor-Token`. Nothing is stored."""
    return Token(**request.app.state.tokens.new_visitor()._asdict())


@router.post("/v1/users/{user_id:quoted}/token")
@Policy(Level.API)
async def sign_customer_token(
    user_id: StoredId, served: ChosenModel, request: Request, body: Validity | None = None
) -> Token:
    """For the header `X-Customer-Token`. Hand it only to the browser in which this user has logged in."""
    customer = Customer(served.dataset.name, user_id)
    signed = request.app.state.tokens.for_customer(customer, (body or Validity()).seconds)
    return Token(**signed._asdict())
