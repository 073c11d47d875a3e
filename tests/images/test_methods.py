import pytest
import torch
from torch.nn import functional

from benchmarks.images import LoopedMaml
from recsys_meta.errors import UserError
from recsys_meta.images.backbones import NO_HOOKS
from recsys_meta.images.methods import METHODS, ctml
from recsys_meta.images.methods.base import Mode, cross_entropy, linear_logits
from recsys_meta.images.methods.layers import MeanAutoencoder
from recsys_meta.images.methods.maml import Maml
from recsys_meta.meta.inner_loop import descend

GATES = {
    "ctml": "modulator.gate",
    "ctml-feat": "modulator.gate",
    "ctml-path": "modulator.gate",
    "hsml": "gate",
    "arml": "gate",
    "l2f": "attenuator.2",
}


@torch.no_grad()
def predict(learner, tasks, **mode):
    return learner.adapt(tasks.support, Mode(**mode)).classify(tasks.query.flatten(1, 2))


def plain_maml(learner, kind=Maml):
    maml = kind(learner.config, 0).double().eval()
    maml.load_state_dict(learner.state_dict(), strict=False)
    return maml


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    def test_tasks_do_not_affect_each_other_or_the_learner(self, build, tasks, method):
        learner = build(method)
        before = {name: tensor.clone() for name, tensor in learner.state_dict().items()}
        second = tasks._make(part[1:] for part in tasks)
        assert torch.allclose(predict(learner, tasks)[1:], predict(learner, second))
        assert all(torch.equal(before[name], tensor) for name, tensor in learner.state_dict().items())

    def test_alone_no_query_reaches_the_gate_or_another_query(self, build, tasks, method):
        learner, fewer = build(method), tasks._replace(query=tasks.query[:, :1, :1])
        assert torch.allclose(predict(learner, tasks, alone=True)[:, :1], predict(learner, fewer, alone=True))

    def test_every_weight_gets_a_gradient(self, build, tasks, method):
        learner = build(method).train()
        learner(tasks._replace(support=tasks.support / 2))  # a first batch is centred on itself
        learner(tasks).backward()
        idle = [name for name, weight in learner.named_parameters() if not weight.grad.abs().sum() > 0]
        # In ARML's one step of message passing, edges between vertices cannot reach a prototype.
        assert [name for name in idle if "vertex_edge" not in name] == []


@pytest.mark.parametrize("strided", [False, True])
def test_batched_maml_equals_a_plain_loop_over_tasks(build, tasks, strided):
    batched = build("maml", strided=strided)
    losses = [(learner(tasks), learner) for learner in (batched, plain_maml(batched, LoopedMaml))]
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss, [*each.parameters()])) for loss, each in losses)
    )


def test_mamls_gradient_matches_finite_differences(build, tasks):
    maml = build("maml")
    start, step = maml.backbone.start, 1e-8 * torch.randn_like(maml.backbone.start)
    (gradient,) = torch.autograd.grad(maml(tasks), start)
    start.data += step
    above = maml(tasks).item()
    start.data -= 2 * step
    assert (above - maml(tasks).item()) / 2 == pytest.approx((gradient @ step).item(), rel=1e-4, abs=0)


def test_first_order_maml_predicts_alike_and_takes_the_gradient_at_the_adapted_weights(build, tasks):
    first_order, maml = build("fo-maml"), build("maml")
    maml.load_state_dict(first_order.state_dict())
    assert torch.allclose(predict(first_order, tasks), predict(maml, tasks))
    adapted = descend(maml.shared_start(2).detach(), maml.objective(tasks.support), maml.config.inner_rate, 2)
    expected = maml.objective(tasks.query)(adapted)[0].mean(0)
    found = torch.autograd.grad(first_order(tasks), [first_order.backbone.start, first_order.head])
    assert torch.allclose(torch.cat(found), expected)


def test_cross_entropy_reads_labels_from_the_order():
    logits, labels = torch.randn(1, 6, 3), torch.tensor([0, 0, 1, 1, 2, 2])
    assert torch.allclose(cross_entropy(logits), functional.cross_entropy(logits[0], labels))


def test_relabelling_permutes_protonets_logits(build, tasks):
    protonet, order = build("protonet"), [2, 0, 1]
    relabelled = tasks._replace(support=tasks.support[:, order])
    assert torch.allclose(predict(protonet, relabelled), predict(protonet, tasks)[..., order])


@pytest.mark.parametrize("method", GATES)
def test_a_gate_is_between_0_and_1_and_forced_to_1_gives_maml(build, tasks, method):
    learner = build(method)
    start = learner.shared_start(2)
    gate = (learner.prepare(tasks.support, Mode()).weights / start)[start != 0]
    assert 0 < gate.min() < gate.max() < 1
    assert not torch.allclose(predict(learner, tasks), predict(plain_maml(learner), tasks))
    learner.get_submodule(GATES[method]).bias.data.fill_(1e4)
    assert torch.allclose(predict(learner, tasks), predict(plain_maml(learner), tasks))


def test_mmaml_ignores_the_supports_order_and_with_zero_heads_is_maml(build, tasks):
    mmaml = build("mmaml")
    embeddings = (
        mmaml.prepare(support, Mode()).embedding for support in (tasks.support, tasks.support.flip(1, 2))
    )
    assert torch.allclose(*embeddings)
    assert not torch.allclose(predict(mmaml, tasks), predict(plain_maml(mmaml), tasks))
    for weight in mmaml.heads.parameters():
        weight.data.zero_()
    assert torch.allclose(predict(mmaml, tasks), predict(plain_maml(mmaml), tasks))


def test_hsmls_shares_sum_to_one(build):
    _, leaves, branches = build("hsml").tree(torch.randn(5, 128).double())
    assert leaves.shape == (5, 4) and branches.shape == (5, 4, 2)
    assert all(torch.allclose(shares.sum(-1), torch.ones(()).double()) for shares in (leaves, branches))


def test_the_mean_aggregator_ignores_order(build):
    autoencoder, rows = build("hsml", aggregator="mean").autoencoder, torch.randn(2, 5, 131).double()
    assert isinstance(autoencoder, MeanAutoencoder)
    torch.testing.assert_close(autoencoder(rows), autoencoder(rows.flip(1)))


def test_armls_graph_is_symmetric_and_non_negative(build):
    edges = build("arml").graph.adjacency(torch.randn(2, 3, 128).double())
    assert edges.shape == (2, 7, 7) and torch.allclose(edges, edges.mT)
    assert edges.min() >= 0 and not edges.diagonal(0, 1, 2).any()


def test_urls_fresh_adapters_are_the_identity_and_its_backbone_is_not_adapted(build, tasks):
    url, images = build("url"), tasks.query.flatten(1, 2)
    expected = linear_logits(url.head.expand(2, -1), url.backbone(images))
    assert torch.allclose(url.logits(url.shared_start(2), images, NO_HOOKS), expected)
    assert url.shared_start(1).numel() == 4 * 2 * 8 + len(url.head)


def test_cosine_logits_ignore_the_scale_of_the_features(build):
    learner, features = build("finetune-distance"), torch.randn(1, 4, 8).double()
    assert torch.allclose(learner.logits(learner.head, features), learner.logits(learner.head, 9 * features))


def test_a_student_equal_to_its_teacher_has_half_its_loss(build, tasks):
    student, teacher = build("finetune-distill"), build("finetune")
    student.learn_from(teacher)
    student.load_state_dict(teacher.state_dict())
    assert torch.allclose(student(tasks), teacher(tasks) / 2)
    teacher.head.data.normal_()
    assert student(tasks) > student.class_loss(student.class_logits(tasks), tasks) / 2


def test_ctmls_shortcut_does_not_rehearse_and_its_assignments_sum_to_one(build, tasks, monkeypatch):
    learner, seen = build("ctml"), []
    learner.modulator.register_forward_hook(lambda module, given, modulation: seen.append(modulation))
    predict(learner, tasks)
    assert all(torch.allclose(shares.sum(1), torch.ones(2).double()) for shares in seen[0][1:4])
    monkeypatch.setattr(ctml, "rehearse", lambda *given: pytest.fail("it rehearsed"))
    assert predict(learner, tasks, shortcut=True).isfinite().all()


def test_on_a_resnet_ctml_gates_whole_output_channels(build, tasks):
    learner = build("ctml-path", backbone="resnet18", inner_steps=1, path_inputs=["gradient"]).float()
    learner.backbone.start.data.fill_(1), learner.head.data.fill_(1)
    gate = torch.rand(1, learner.gates)
    assert learner.gates == 3 * 4_800 + 2 * 3
    assert torch.allclose(learner.per_gate(learner.gated_start(gate)[:, None])[:, 0], gate, atol=1e-5)
    assert predict(learner, tasks._make(part[:1].float() for part in tasks)).shape == (1, 9, 3)


def test_mrms_permutation_equals_permuting_the_next_kernel(build, tasks):
    mrm, images = build("mrm-gb", hard_switches=True), tasks.query[:1].flatten(1, 2)
    mrm.routers[0].bias.data.normal_()
    order = mrm.inspect(tasks.support[:1])["routing"][0].argmax(0)
    assert order.tolist() != list(range(8))
    routed = mrm.backbone(images, None, mrm.prepare(tasks.support[:1], Mode()).hooks)
    second_kernel = mrm.backbone.start.data[8 * 27 + 16 :][: 8 * 9 * 8].view(-1, 8)
    second_kernel[:] = second_kernel[:, order]
    assert torch.allclose(routed, mrm.backbone(images))


def test_mrm_refuses_what_it_cannot_route(build):
    for settings, message in [({"channels": 12}, "power of two"), ({"routed_blocks": [5]}, "from 1 to 4")]:
        with pytest.raises(UserError, match=message):
            build("mrm-gb", **settings)
