"""Starting with nothing: an empty dataset, and a model that answers for it at once."""

from collections.abc import Mapping

from recsys_meta.data.empty import empty_dataset
from recsys_meta.errors import ConflictError
from recsys_meta.ingest.settings import Settings, read_bounds
from recsys_meta.methods.starter import starter
from recsys_store.home import Home
from recsys_store.store import check_name


def start_empty(
    home: Home,
    name: str,
    scale: str | None = None,
    renew: bool = True,
    roles: Mapping[str, str] | None = None,
) -> None:
    """Make a dataset that takes items and events, and a model of the same name.

    Args:
        home: Where to.
        name: Of both.
        scale: The lowest and highest rating, as in "1:5". None for purchases or clicks.
        renew: Whether servers renew it by themselves.
        roles: By kind of event, "shown", "interest", "taken" or "negative", in place of the usual role.

    Raises:
        ConflictError: The name is taken.

    Example:
        start_empty(Home(".recsys"), "shop")
    """
    settings = Settings(check_name(name, "dataset"), scale=read_bounds(scale), roles=dict(roles or {}))
    if (other := home.models.live(name)) and other.dataset != name:
        raise ConflictError(f"{name} is the name of a model of {other.dataset}: choose another", "name")
    dataset = empty_dataset(settings)
    model = starter(dataset)
    home.datasets.publish(dataset, name, is_new=True)
    home.schedules.change(name, renew=renew)
    home.models.publish(model, name, settings={})
