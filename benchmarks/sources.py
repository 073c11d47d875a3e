"""The sources `together` and `again`, and `audience`, beside simple methods, in the backtest."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import workloads
from benchmarks.harness import print_table
from recsys_meta import Recommender
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.stream import visits
from recsys_meta.data.top_k import top_k
from recsys_meta.data.user_index import UserIndex
from recsys_meta.inference.ageing import Ageing
from recsys_meta.inference.audience import Audience
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reader import User
from recsys_meta.inference.history.reading import DAY
from recsys_meta.inference.signals.content import Content
from recsys_meta.metrics import occasions
from recsys_meta.metrics.averages import bootstrap
from recsys_meta.metrics.backtest import TOP, Backtest, Case, ndcg
from recsys_meta.schema import Period

CARTS = 2_000
AUDIENCE, FEWEST_TAKERS, MOST_ITEMS = 100, 5, 1_000
# A baseline of `audience` is tried with each of these.
MEMORIES = 10 * DAY, 30 * DAY, 90 * DAY, 180 * DAY, 365 * DAY, np.inf
NEIGHBOURS = 20, 200, 1_000


def main(size: str = "retail", validation: bool = False) -> None:
    """SIZE is retail or ml-1m. With `--validation`, the test period is not looked at."""
    backtest = Backtest(workloads.dataset(size), Period.VALIDATION if validation else Period.TEST)
    model = Recommender.load(workloads.model(size))
    together(backtest, model)
    if backtest.cases.get("again"):
        again(backtest, model)
    audience(backtest, model)


def together(backtest: Backtest, model: Recommender) -> None:
    carts = occasions.carts(backtest, repeats=False, most=CARTS)
    cases, ids = [cart.case for cart in carts], backtest.catalogue.ids

    def replayed(source: str, part: slice) -> np.ndarray:
        options = [{"source": source, "item_ids": ids[cart.items[part]].tolist()} for cart in carts]
        return _replayed(backtest, model, cases, options)

    counts = _co_occurrences(backtest)
    lengths = np.sqrt(counts.diagonal() + 3)
    cosines = counts / lengths / lengths[:, None]
    hidden = _hidden(backtest, model, cases)
    for row, cart in zip(hidden, carts, strict=True):
        row[cart.items] = True

    def counted(table: np.ndarray, fading: float) -> np.ndarray:
        scores = np.array([fading ** np.arange(len(cart.items)) @ table[cart.items[::-1]] for cart in carts])
        return top_k(np.where(hidden, -np.inf, scores), TOP)[0]

    lists = {
        "`together`": replayed("together", slice(None)),
        "Companions of the last item": replayed("companions", slice(-1, None)),
        "Co-occurrence: counts": counted(counts, 1),
        "Co-occurrence: cosines": counted(cosines, 1),
        "Cosines, each item 0.6 times the next": counted(cosines, 0.6),
    }
    _print(f"NDCG@10 for {len(carts):,} carts", {name: ndcg(rows, cases) for name, rows in lists.items()})


def again(backtest: Backtest, model: Recommender) -> None:
    cases, log = backtest.cases["again"], backtest.log
    lists = {
        "`again`": _replayed(backtest, model, cases, [{"source": "again"}] * len(cases)),
        "`repeats=True`": _replayed(backtest, model, cases, [{"repeats": True}] * len(cases)),
    }
    _print(f"NDCG@10 for {len(cases):,} visits", {name: ndcg(rows, cases) for name, rows in lists.items()})
    earlier = [log.items[log.offsets[case.user] : case.stop] for case in cases]
    repeated = [np.intersect1d(case.hits, own) for case, own in zip(cases, earlier, strict=True)]
    places = np.flatnonzero([len(hits) for hits in repeated])
    narrowed = [cases[place]._replace(hits=repeated[place]) for place in places]
    scores = {name: ndcg(rows[places], narrowed) for name, rows in lists.items()}
    _print(f"The same for what was taken again, in {len(places):,} of them", scores)


def audience(backtest: Backtest, model: Recommender) -> None:
    """A baseline is shown in the form that was best in the validation period, and in this period's best."""
    validated = _audience_scores(Backtest(backtest.dataset, Period.VALIDATION), model)
    for group, methods in _audience_scores(backtest, model).items():
        [ours] = methods.pop("`audience`")
        scores = {"`audience`": ours}
        for method, forms in methods.items():
            if group in validated:
                scores[method] = forms[validated[group][method].mean(1).argmax()]
            scores[f"{method}, in hindsight"] = forms[forms.mean(1).argmax()]
        _print(f"NDCG@{AUDIENCE} of users, for {len(ours):,} {group} items", scores)


def _audience_scores(backtest: Backtest, model: Recommender) -> dict[str, dict[str, np.ndarray]]:
    """[forms, items], for known and for new items, by method.

    At the cut, every user so far is ranked for an item. Hits are those who first took it in the period.
    """
    log, catalogue = backtest.log, backtest.catalogue
    is_past = log.times <= backtest.cut
    users, lengths = np.unique(log.users[is_past], return_counts=True)
    cases = [
        Case(user, stop, np.empty(0)) for user, stop in zip(users, log.offsets[users] + lengths, strict=True)
    ]
    hidden = _hidden(backtest, model, cases)
    takers = np.zeros((len(log.offsets), len(catalogue)), bool)
    takers[log.users[log.wanted & ~is_past], log.items[log.wanted & ~is_past]] = True
    takers = takers[users] & ~hidden

    told = model.held_out.with_events(backtest.stream.select(backtest.stream.times <= backtest.cut))
    at_cut = Recommender(model.card, catalogue, told, lambda: told)
    ageing = Ageing.of(UserIndex.of(backtest.dataset), backtest.cut)
    histories = [_user(backtest, model, case).history for case in cases]
    scores = {}
    for name, is_chosen in ("known", ~backtest.is_new), ("new", backtest.is_new):
        rows = np.flatnonzero(is_chosen & (takers.sum(0) >= FEWEST_TAKERS))
        if len(rows) > 1:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_ITEMS])
            ours = Audience(at_cut, catalogue.ids[rows], ageing, now=backtest.cut).log_demand(histories)
            forms = {"`audience`": [ours], **_audience_baselines(backtest, at_cut, users, rows)}
            scores[name] = {
                method: np.array([_audience_ndcg(each, hidden[:, rows], takers[:, rows]) for each in own])
                for method, own in forms.items()
            }
    return scores


def _audience_baselines(
    backtest: Backtest, model: Recommender, users: np.ndarray, rows: np.ndarray
) -> dict[str, Iterable[np.ndarray]]:
    """The forms of each, as scores [users, rows or 1]."""
    log, everything = backtest.log, np.arange(len(model.catalogue))
    events = np.flatnonzero(log.liked & (log.times <= backtest.cut))
    pairs = log.users[events].astype(np.int64) << 32 | log.items[events]
    firsts = events[np.unique(pairs, return_index=True)[1]]
    tables = []  # [users, items], of fading events
    for counted, memory in product([events, firsts], MEMORIES):
        weights = np.exp((log.times[counted] - backtest.cut) / memory)
        shape = len(log.offsets), len(everything)
        tables.append(sparse.csr_array((weights, (log.users[counted], log.items[counted])), shape)[users])

    likenesses = [model.pipeline.similarity.between(everything, rows)]
    if content := model.scorer.signal(Content):
        likenesses.append(content.cosines(everything, rows))
    takings = tables[0].sign()
    lengths = np.sqrt(takings.sum(0) + 3)
    likenesses.append((takings.T @ takings[:, rows]).toarray() / lengths[:, None] / lengths[rows])
    nearest = [
        np.where(likeness >= np.sort(likeness, 0)[-min(count, len(likeness))], likeness, 0)
        for likeness, count in product(likenesses, NEIGHBOURS)
    ]
    return {
        "The most active users": (table.sum(1)[:, None] for table in tables),
        "The takers of similar items": (table @ (near + 1e-9) for table, near in product(tables, nearest)),
    }


def _audience_ndcg(scores: np.ndarray, hidden: np.ndarray, takers: np.ndarray) -> np.ndarray:
    """[items], of tables [users, items]."""
    chosen, _ = top_k(np.where(hidden, -np.inf, scores).T, AUDIENCE)
    discounts = 1 / np.log2(np.arange(AUDIENCE) + 2)
    best = discounts.cumsum()[takers.sum(0).clip(max=AUDIENCE) - 1]
    return (np.take_along_axis(takers.T, chosen, 1) & (chosen != BLANK)) @ discounts / best


def _replayed(
    backtest: Backtest, model: Recommender, cases: Sequence[Case], options: Sequence[Mapping[str, Any]]
) -> np.ndarray:
    requests = [
        backtest.request(case, model.held_out, **own) for case, own in zip(cases, options, strict=True)
    ]
    return backtest.replay(model.held_out, backtest.catalogue, cases, requests, live=True)


def _user(backtest: Backtest, model: Recommender, case: Case) -> User:
    """With their events before this moment, which may be the end of the log."""
    start = backtest.log.offsets[case.user]
    return model.pipeline.reader.user(UserHistory(backtest._events[start : case.stop]))


def _hidden(backtest: Backtest, model: Recommender, cases: Sequence[Case]) -> np.ndarray:
    """bool [cases, items]: what each user's list leaves out."""
    hidden, reader = np.zeros((len(cases), len(backtest.catalogue)), bool), model.pipeline.reader
    for row, case in zip(hidden, cases, strict=True):
        row[reader.read([_user(backtest, model, case)]).hidden[0]] = True
    return hidden


def _co_occurrences(backtest: Backtest) -> np.ndarray:
    """[items, items]: the visits that hold both, in the period that the model learned from."""
    log = EventLog.of(backtest.dataset, Period.TRAIN)
    visit = visits(log.users[log.liked], log.times[log.liked])
    shape = visit.max() + 1, len(backtest.catalogue)
    baskets = sparse.csr_array((np.ones(len(visit), np.float32), (visit, log.items[log.liked])), shape).sign()
    return (baskets.T @ baskets).toarray()


def _print(title: str, scores: Mapping[str, np.ndarray]) -> None:
    """The first method beside each of the others, with the interval of their paired difference."""
    (name, ours), *others = scores.items()
    rows: list[list[object]] = [[name, ours.mean(), "", ""]]
    for name, theirs in others:
        [lead] = bootstrap((ours - theirs)[None])
        assert lead
        rows.append(
            [name, theirs.mean(), f"{lead.mean / theirs.mean():+.0%}", f"{lead.low:+.4f} to {lead.high:+.4f}"]
        )
    print_table(title, ["Method", "NDCG", "Lead over it", "95% interval of the difference"], rows)
