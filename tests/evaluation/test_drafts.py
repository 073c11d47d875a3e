"""`placements test`, against rows that are asked for one by one and scored in plain Python."""

import json
from math import log2

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import Dataset, DraftTester, KnownUsers, UserError, generate_shop, train
from recsys_meta.inference.placement import SOURCES
from recsys_meta.metrics import occasions
from recsys_meta.metrics.backtest import Backtest
from recsys_store.home import Home

CAP = {"type": "cap", "field": "kind", "most": 1}


@pytest.fixture(scope="module")
def shop():
    return Dataset.from_frames(*generate_shop(users=150, days=60), name="shop")


@pytest.fixture(scope="module")
def ease(shop):
    return train(shop, "ease", refit=False)


def test_the_figures_are_those_of_the_rows_that_users_would_have_got(shop, ease):
    model = ease.with_items({f"p{n}": {"in_stock": n % 3 > 0} for n in range(400)}, partial=True)
    boost = {"type": "boost", "where": {"kind": ["Clock"]}, "factor": 3}
    draft = {"k": 9, "where": {"in_stock": True}, "rules": [CAP, boost]}
    report = DraftTester(model, shop).test(draft, {"k": 5})

    backtest, users = Backtest(shop), KnownUsers(model, shop)
    cases = backtest.cases["live"]
    hits = [set(model.catalogue.ids[case.hits]) for case in cases]

    def rows(placement):
        asked = [
            (shop.users["user_id"][case.user].as_py(), backtest.log.times[case.stop] - 1) for case in cases
        ]
        return [users.lists(user, [placement], now=now)[0].item_ids for user, now in asked]

    def ndcg(lists):
        gains = [
            sum(1 / log2(at + 2) for at, item in enumerate(row) if item in own)
            / sum(1 / log2(at + 2) for at in range(len(own)))
            for row, own in zip(lists, hits, strict=True)
        ]
        return sum(gains) / len(gains)

    new, old, unboosted = rows(draft), rows({"k": 5}), rows(draft | {"rules": [CAP]})
    assert (report.users, report.k) == (len(cases), 9)
    assert (report.draft.ndcg, report.live.ndcg) == pytest.approx((ndcg(new), ndcg(old)))
    difference = report.ndcg_difference
    assert difference.low < difference.mean == pytest.approx(ndcg(new) - ndcg(old))
    assert report.draft.coverage == len({item for row in new for item in row}) / 400
    assert (report.draft.short, report.live.short) == (1, 0)  # there are only eight kinds
    brought_in = sum(len(set(one) - set(other)) for one, other in zip(new, unboosted, strict=True))
    assert report.rules[1].changed == pytest.approx(brought_in / (9 * len(cases)))
    assert report.rules[1].ndcg_difference.mean == pytest.approx(ndcg(new) - ndcg(unboosted))
    sold_out = [int(item[1:]) % 3 == 0 for own in hits for item in own]
    assert f"rules out {sum(sold_out) / len(sold_out):.0%} of what users took" in report.notes[0]


def test_rules_of_other_times_count_each_as_in_force_and_may_name_new_items(shop, ease):
    model = ease.with_items({"spring": {"kind": "Apron"}, "autumn": {"kind": "Clock"}})
    pins = [
        {"type": "pin", "item_id": "spring", "until": "2001-06-01"},
        {"type": "pin", "item_id": "autumn", "from": "2099-06-01"},
    ]
    report = DraftTester(model, shop).test({"k": 4, "rules": pins})
    assert [effect.changed for effect in report.rules] == [0.25, 0.25]
    assert report.ndcg_difference.high < 0 and "as if in force" in report.notes[-1]


def test_a_cart_is_the_start_of_an_order_and_its_hits_are_the_rest(shop):
    backtest = Backtest(shop)
    log, carts = backtest.log, occasions.carts(backtest, repeats=False)
    assert len(carts) > 30
    for (user, stop, hits), items, _ in carts:
        order = log.sessions == log.sessions[stop]
        assert order.argmax() == stop and log.times[stop] > backtest.cut
        assert items.tolist() == log.items[order][: len(items)].tolist()
        assert set(hits) == set(log.items[order]) - set(items) - set(log.items[log.offsets[user] : stop])


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_is_asked_what_suits_it(shop, ease, source):
    report = DraftTester(ease, shop).test(source)
    assert report.draft == report.live and report.changed == 0
    if source == "recent":  # nobody in this shop only looks
        assert report.draft.short == 1
    else:
        assert report.draft.ndcg > 0.02


def test_views_can_be_replayed_and_a_note_says_that_impressions_cannot():
    shop = Dataset.from_frames(*generate_shop(users=100, days=30, browsing=True))
    tester = DraftTester(train(shop, "popular", refit=False), shop)
    assert tester.test("recent").draft.ndcg > 0.05
    report = tester.test({"rules": [{"type": "fatigue", "impressions": 1}, {"type": "explore"}]})
    assert [effect.changed > 0 for effect in report.rules] == [False, True] and len(report.notes) == 2


def test_what_cannot_be_tested_is_refused(shop, ease, dataset):
    with pytest.raises(UserError, match="very dataset"):
        DraftTester(ease, dataset)
    with pytest.raises(UserError, match="brand"):
        DraftTester(ease, shop).test({"rules": [CAP | {"field": "brand"}]})
    events, _ = generate_shop(users=50)
    timeless = Dataset.from_frames(events.drop_columns("timestamp"))
    with pytest.raises(UserError, match="events with times"):
        DraftTester(train(timeless, "popular", refit=False), timeless)


def test_the_command_sets_a_file_beside_the_stored_placements(shop, ease, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = Home.from_environment()
    home.datasets.publish(shop, "shop")
    home.models.publish(ease, "ease")
    home.models.publish(train(shop, "popular", refit=False), "plain")
    home.items.withdraw("shop", "p1")

    def run(command, placements, *options):
        (tmp_path / "rows.json").write_text(json.dumps(placements))
        arguments = ["placements", command, "rows.json", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    run("apply", {"home": {"rules": [CAP]}, "mail": {"model": "plain"}})
    drafts = {"home": {"rules": [CAP]}, "fresh": {"rules": [CAP]}, "mail": {"model": "ease"}}
    reports = json.loads(run("test", drafts, "--json"))["placements"]
    assert reports["home"]["changed"] == 0
    assert reports["fresh"]["changed"] == reports["fresh"]["rules"][0]["changed"] > 0.2
    assert reports["mail"]["draft"] == reports["fresh"]["live"] and reports["mail"]["changed"] > 0.2
    assert "withdrawn" in reports["home"]["notes"][0]
    printed = run("test", {"fresh": drafts["fresh"]})
    assert "rules.0 (cap)" in printed and f"{reports['fresh']['draft']['ndcg']:.4f}" in printed
