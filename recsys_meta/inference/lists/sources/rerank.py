"""Given items, such as a category or search results, in this user's order."""

from recsys_meta.inference.lists.sources.for_you import ForYou
from recsys_meta.schema import Manifest


class Rerank(ForYou):
    name = "rerank"
    keeps_all = True

    def usually_hides(self, dataset: Manifest) -> list[str]:
        return []
