"""Pruning, joining, costs and checks of layers and networks."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import twin
from srelm._network import (
    AffineNodes,
    ColumnNodes,
    Convolution,
    Layer,
    Network,
    Scaling,
)
from srelm._nodes.gradients import gradients
from tests.format.examples import assert_same
from tests.network.networks import (
    KINDS,
    draw_cascade,
    draw_case,
    draw_convolution,
    draw_nodes,
    draw_scaling,
)


@pytest.mark.parametrize("activation", ["relu", "rbf"])
@pytest.mark.parametrize("kind", KINDS)
def test_taking_nodes_keeps_their_outputs(kind, activation):
    for seed in range(3):
        network, X = draw_case(kind, activation, seed)
        nodes = np.random.default_rng(seed).permutation(network.layer.n_nodes)[: 1 + 4 * seed]
        expected = twin.hidden(network.layer, X)[:, nodes]
        assert_allclose(twin.hidden(network.layer.take(nodes), X), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_layers_of_many_blocks_are_taken_split_and_joined(seed):
    network, X = draw_cascade(seed)
    layer, H = network.layer, twin.hidden(network.layer, X)
    nodes = np.random.default_rng(seed).permutation(layer.n_nodes)[:40]
    assert_allclose(twin.hidden(layer.take(nodes), X), H[:, nodes], atol=1e-12)
    split = layer.split([nodes[:7], nodes[7:]])
    assert 7 in split.starts
    assert_allclose(twin.hidden(split, X), H[:, nodes], atol=1e-12)
    assert_allclose(twin.hidden(Layer.join([split, layer]), X), np.c_[H[:, nodes], H], atol=1e-12)
    last = twin.outputs(network.without_early_exits(), X)
    assert_allclose(last, twin.every_exit(network, X)[-1], atol=1e-12)


def test_pruning_drops_the_filters_that_nothing_reads():
    convolution = Convolution((4, 4, 1), np.ones((5, 2, 2, 1), np.int8), np.arange(5.0), 2, 1)
    layer = Layer.of(ColumnNodes.identity(20), [convolution])
    pruned = layer.take(np.array([18, 1, 3]))
    assert pruned.stages[0].bias.tolist() == [1, 3]
    assert (layer.multiply_adds, pruned.multiply_adds) == (9 * 4 * 5 + 20, 9 * 4 * 2 + 3)


def test_nodes_that_read_one_filter_share_its_cost():
    convolution = Convolution((4, 4, 1), np.ones((5, 2, 2, 1), np.int8), np.arange(5.0), 2, 1)
    layer = Layer.of(ColumnNodes.identity(20), [convolution])
    assert np.array_equal(layer.shared_units, np.tile(np.arange(5), 4))
    one, same, other = (layer.take(np.array(n)).multiply_adds for n in ([1], [1, 6], [1, 7]))
    assert (same - one, other - one) == (1, 1 + convolution.operations[0])


def test_pruning_drops_the_inputs_that_nothing_reads():
    weights = np.array([[0, 1, 0, 0], [2, 0, 0, 0], [0, 3, 0, 4]], np.float32)
    nodes = AffineNodes(weights, np.ones(3), np.zeros(3), "relu")
    pruned = Layer.of(nodes, [Scaling.of_all(np.zeros(4), np.ones(4))]).take(np.array([2, 0]))
    assert pruned.n_features == 4
    assert pruned.stages[0].columns.tolist() == [1, 3]
    assert pruned.blocks[0].nodes.weights.tolist() == [[3, 4], [1, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_a_record_keeps_the_blocks_and_the_sharing_of_their_stages(seed):
    network, _ = draw_cascade(seed)
    again = Network.from_record(network.to_record())
    assert_same(again, network)
    assert len(again.layer.stages) == 2
    costs = [again.multiply_adds(index) for index in range(4)]
    assert costs == sorted(set(costs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda exits: exits[:-1], "last needs a threshold"),
        (lambda exits: (exits[1], exits[0], *exits[2:]), "in turn"),
        (lambda exits: (replace(exits[0], coef=exits[0].coef[:, 1:]), *exits[1:]), "whole blocks"),
        (lambda exits: (replace(exits[0], threshold=np.nan), *exits[1:]), "finite"),
        (lambda exits: (), "needs exits"),
    ],
)
def test_exits_must_suit_the_blocks(change, message):
    network, _ = draw_cascade(0)
    with pytest.raises(ValueError, match=message):
        replace(network, exits=change(network.exits))


@pytest.mark.parametrize("seed", range(12))
def test_gradients_are_those_of_finite_differences(seed):
    rng = np.random.default_rng(seed)
    kind, activation = [("float", "rbf"), ("columns", "tanh"), ("bytes", "cosine")][seed % 3]
    stages = (draw_convolution(rng, "conv_float"),) if seed % 2 else ()
    if seed % 4 == 3:  # Only a first scaling is left out of the gradient.
        stages += (draw_scaling(rng, stages[0].n_outputs),)
    n_features = stages[0].n_inputs if stages else 9
    nodes = draw_nodes(rng, kind, activation, 7, stages[0].n_outputs if stages else n_features)
    if activation == "rbf":  # As around true centres, whose exponents are never positive.
        nodes = replace(nodes, affine=replace(nodes.affine, bias=nodes.affine.bias - 6))
    layer, X = Layer.of(nodes, stages), rng.uniform(1, 255, (3, n_features))
    upstream, step = rng.normal(size=(3, 7)), 1e-5 * rng.normal(size=X.shape)
    change = upstream * (twin.hidden(layer, X + step) - twin.hidden(layer, X - step)) / 2
    found = (gradients(layer, X, upstream) * step).sum(axis=1)
    np.testing.assert_allclose(found, change.sum(axis=1), rtol=1e-3, atol=1e-15)


def test_gradients_are_in_the_units_of_a_first_scaling():
    scaling = Scaling.of_all(np.ones(3), np.full(3, 7.0)).take(np.array([0, 2]))
    layer = Layer.of(ColumnNodes.identity(2), [scaling])
    assert gradients(layer, np.ones((1, 3)), np.array([[2.0, 5.0]])).tolist() == [[2, 0, 5]]


def test_ramps_are_not_linear():
    terms = ColumnNodes.identity(3)
    assert Layer.of(terms).is_linear
    assert not Layer.join([Layer.of(replace(terms, activation="relu")), Layer.of(terms)]).is_linear
