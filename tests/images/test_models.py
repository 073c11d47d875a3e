import shutil

import pytest
import torch

from recsys_meta.errors import UserError
from recsys_meta.images import training
from recsys_meta.images.classifying import _groups, classify, merge_logits
from recsys_meta.images.evaluation import INSPECTED_TASKS, evaluate, unseen_tasks
from recsys_meta.images.methods import METHODS
from recsys_meta.images.model import ImageModel
from recsys_meta.images.report import notes
from recsys_meta.images.scoring import score
from recsys_meta.training import loop


@pytest.fixture(scope="module")
def model(train_briefly):
    return train_briefly("maml")


@pytest.fixture
def album(draw_set, tmp_path):
    """Examples of some new classes, and a further photo of each, named after its class."""

    def make(classes):
        examples = draw_set(tmp_path / "examples", classes, images=3, seed=9)
        (tmp_path / "photos").mkdir()
        for folder in examples.iterdir():
            (folder / "0.png").rename(tmp_path / "photos" / f"{folder.name}.png")
        (examples / "class1/1.png").unlink()
        return examples, tmp_path / "photos"

    return make


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_labels_as_before(train_briefly, album, tmp_path, method):
    trained, (examples, photos) = train_briefly(method, epochs=1, epoch_steps=1, validation_tasks=1), album(2)
    trained.save(tmp_path / "model")
    loaded = ImageModel.load(tmp_path / "model", "cpu")
    assert loaded.card == trained.card
    assert classify(loaded, examples, [photos]) == classify(trained, examples, [photos])


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_labels_any_number_of_classes(train_briefly, album, classes):
    examples, photos = album(classes)
    labelled = classify(train_briefly("protonet", channels=32), examples, [photos])
    assert {each.photo.stem: each.label for each in labelled} == {
        each.name: each.name for each in examples.iterdir()
    }


def test_a_label_does_not_depend_on_the_other_photos(model, album):
    examples, photos = album(4)
    together = classify(model, examples, [photos])
    (alone,) = classify(model, examples, [together[1].photo])
    assert alone.photo == together[1].photo
    assert alone.probabilities == pytest.approx(together[1].probabilities, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 5, 6, 23])
def test_merging_recovers_scores_from_tasks_with_any_offsets(classes):
    scores, groups = torch.randn(3, classes).double(), _groups(classes, 5)
    merged = merge_logits(groups, scores[:, groups] + 50 * torch.randn(3, len(groups), 1))
    assert torch.allclose(merged.softmax(1), scores.softmax(1))


def test_only_ctml_has_a_shortcut(model, album):
    examples, photos = album(2)
    with pytest.raises(UserError, match="no shortcut"):
        classify(model, examples, [photos], shortcut=True)


def test_seen_classes_are_never_tested_even_under_other_names(model, sources, draw_set, tmp_path):
    assert unseen_tasks(model).owners.bincount().tolist() == [4, 4]
    renamed = shutil.copytree(sources[0], tmp_path / "renamed")
    grown = shutil.copytree(sources[0], tmp_path / "tiles")
    for folder in grown.iterdir():
        shutil.copy(folder / "0.png", folder / "more.png")
    new = draw_set(tmp_path / "new", seed=5)
    assert unseen_tasks(model, [renamed, grown, new]).owners.bincount().tolist() == [4, 4, 15]


def test_the_report_has_the_mean_and_its_interval(train_briefly, sources):
    trained = train_briefly("protonet", sources[:1], transductive=False, channels=1)
    sampler = unseen_tasks(trained)
    accuracies = score(trained.learner, sampler, 600, trained.learner.mode).accuracies
    (result,) = evaluate(trained, sampler, 600).results.values()
    assert result.accuracy.mean == pytest.approx(accuracies.mean()) and accuracies.std() > 0
    assert result.accuracy.high - result.accuracy.low == pytest.approx(
        2 * 1.96 * accuracies.std() / 600**0.5, 0.1
    )
    with pytest.raises(UserError, match="at least 600"):
        evaluate(trained, sampler, 599)


def test_ctml_is_reported_with_its_shortcut_and_its_clusters(train_briefly, sources):
    trained = train_briefly("ctml", sources[:1], transductive=False, channels=2, epochs=1)
    report = evaluate(trained, unseen_tasks(trained), 600)
    assert list(report.results) == ["ctml", "ctml, shortcut"]
    assert sum(report.clusters["path_clusters"]["sizes"]) == INSPECTED_TASKS
    assert len(notes(report)) == 2


def test_an_interrupted_run_goes_on_to_the_same_weights(model, train_briefly, tmp_path, monkeypatch):
    validations = []

    def interrupt_once(*given):
        validations.append(1)
        if len(validations) == 2:
            raise KeyboardInterrupt
        return score(*given)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "score", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_briefly("maml", cache=tmp_path)
    resumed = train_briefly("maml", cache=tmp_path)
    assert len(validations) == 3 and resumed.card.training.epochs == model.card.training.epochs
    torch.testing.assert_close(resumed.learner.state_dict(), model.learner.state_dict())
    assert not list(tmp_path.glob("*.checkpoint"))
