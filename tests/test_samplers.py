"""The hidden Markov model in C, and the Gibbs samplers that learn it."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import scipy.special
import scipy.stats
from sklearn.metrics import adjusted_rand_score, silhouette_score

from bittern.native import GaussianHmm
from bittern_tools.discovery import clustering
from bittern_tools.discovery.chains import MOST_SWEEPS, best_of
from bittern_tools.discovery.conjugate import GammaPrior, NormalInverseWishart
from bittern_tools.discovery.merging import transition_gains
from bittern_tools.discovery.mixture import FAMILIES, Mixture
from bittern_tools.discovery.sticky_hmm import Priors, StickyHmm
from tiers import by_tier


def random_model(random, states, dimensions):
    first, transitions = np.split(random.dirichlet([1] * states, states + 1), [1])
    means = random.normal(0, 1 / np.sqrt(dimensions), (states, dimensions))
    roots = np.tril(random.normal(0, 0.3 / dimensions, (states, dimensions, dimensions)))
    roots += np.eye(dimensions)
    whitening = np.linalg.inv(roots)
    model = GaussianHmm(first[0], transitions, whitening, (whitening @ means[..., None])[..., 0])
    normals = map(
        scipy.stats.multivariate_normal, means, roots @ roots.transpose(0, 2, 1), strict=True
    )
    return model, first[0], transitions, list(normals)


def emitted(random, states, whitening, offsets):
    standard = offsets[states] + random.standard_normal((len(states), offsets.shape[1]))
    return np.linalg.solve(whitening[states], standard[..., None])[..., 0].astype(np.float32)


def walked(random, first, transitions, begins):
    states = []
    for is_first, uniform in zip(begins, random.random(len(begins)), strict=True):
        chances = first if is_first else transitions[states[-1]]
        states.append(min(np.searchsorted(chances.cumsum(), uniform), len(first) - 1))
    return np.array(states, np.int32)


def test_beliefs_likelihood_and_drawn_paths_match_enumeration():
    random, begins = np.random.default_rng(0), np.array([1, 0, 0, 1, 0], bool)
    model, first, transitions, normals = random_model(random, 3, 2)
    frames = random.normal(size=(5, 2)).astype(np.float32)
    paths = np.array(list(product(range(3), repeat=5)))
    steps = np.where(begins, first[paths], transitions[np.roll(paths, 1, axis=1), paths])
    densities = np.array([normal.pdf(frames) for normal in normals])
    joints = np.cumprod(steps * densities[paths, range(5)], axis=1)

    beliefs, log_likelihood = model.filter(frames, begins)
    assert log_likelihood == pytest.approx(np.log(joints[:, -1].sum()), abs=1e-4)
    for frame in range(5):
        exact = np.bincount(paths[:, frame], joints[:, frame]) / joints[:, frame].sum()
        assert beliefs[frame, :3] == pytest.approx(exact, abs=1e-5)

    copies = 200_000
    drawn = model.trace(np.tile(beliefs, (copies, 1)), np.tile(begins, copies), random)
    counts = np.bincount(drawn.reshape(-1, 5) @ 3 ** np.arange(4, -1, -1), minlength=len(paths))
    expected = copies * joints[:, -1] / joints[:, -1].sum()
    common = expected > 5
    assert np.abs((counts - expected) / np.sqrt(expected))[common].max() < 4.5


@pytest.mark.parametrize(
    ("states", "dimensions"), [(1, 1), (17, 13), (30, 39), (200, 6), (256, 64)]
)
def test_a_long_sequence_matches_the_forward_algorithm_in_logarithms(states, dimensions):
    random = np.random.default_rng(1)
    model, first, transitions, normals = random_model(random, states, dimensions)
    frames = random.normal(size=(333, dimensions)).astype(np.float32)
    frames[100] *= 40  # far from every state
    logs, predicted = np.array([normal.logpdf(frames) for normal in normals]).T, np.log(first)
    for row in logs:
        forward = predicted + row
        predicted = scipy.special.logsumexp(forward[:, None], b=transitions, axis=0)
    begins = np.arange(333) == 0
    beliefs, log_likelihood = model.filter(frames, begins)
    assert log_likelihood == pytest.approx(scipy.special.logsumexp(forward), rel=1e-5)
    assert beliefs[-1, :states] == pytest.approx(scipy.special.softmax(forward), abs=1e-4)

    last = model.trace(np.tile(beliefs[-1], (20_000, 1)), np.ones(20_000, bool), random)
    assert np.bincount(last, minlength=states) / 20_000 == pytest.approx(
        beliefs[-1, :states], abs=0.015
    )


def test_it_recovers_the_states_and_transitions_of_simulated_data():
    random, begins = np.random.default_rng(2), np.arange(12_000) % 3000 == 0
    true = 0.8 * np.eye(5) + 0.2 * random.dirichlet([0.5] * 5, 5)
    states = walked(random, np.full(5, 0.2), true, begins)
    whitening = np.tril(random.normal(0, 0.3, (5, 4, 4)), -1) + np.eye(4)
    offsets = random.normal(0, 3, (5, 4))
    frames, truth = (
        emitted(random, states, whitening, offsets),
        GaussianHmm([0.2] * 5, true, whitening, offsets),
    )
    beliefs, log_likelihood = truth.filter(frames, begins)
    at_best = adjusted_rand_score(states, truth.trace(beliefs, begins, random))
    chain = partial(StickyHmm, Priors(NormalInverseWishart.suited_to(frames)), 20)

    best = best_of([chain] * 3, frames, begins, seed=0)
    assert best.sweeps < MOST_SWEEPS
    assert adjusted_rand_score(states, best.states) > at_best - 0.01 > 0.85
    assert best.score == pytest.approx(log_likelihood, abs=50)
    assert len(set(best.states)) == 5
    theirs = [np.bincount(best.states[states == state]).argmax() for state in range(5)]
    last = chain(random)
    last.learn(frames, begins, best.states)
    assert last.transitions[np.ix_(theirs, theirs)] == pytest.approx(true, abs=0.05)
    np.testing.assert_array_equal(best_of([chain] * 3, frames, begins, seed=0).states, best.states)


def test_the_sampler_leaves_the_joint_distribution_as_it_is():
    """Geweke's test: sweeps that alternate with fresh data must go on drawing from the prior.
    The prior's own draws are made here by NumPy and SciPy, and not by the sampler."""
    random, size, begins = np.random.default_rng(3), 3, np.arange(12) % 6 == 0
    emissions = NormalInverseWishart(np.array([1.0, -1]), 2, np.array([[6.0, 2], [2, 4]]), 7)
    priors = Priors(emissions, GammaPrior(4, 1), GammaPrior(5, 1), (3, 4))
    count = by_tier(6000, 15_000, 150_000)

    def measures(gamma, total, stickiness, shares, transitions, mean, covariance, states):
        hypers = gamma, total, stickiness, shares[0], shares @ shares, shares[states[0]]
        moves = (
            transitions.trace(),
            transitions[0, 1],
            np.square(transitions).sum(),
            transitions[*states[:2]],
        )
        normal = (
            *mean,
            mean[0] ** 2,
            np.log(covariance[0, 0]),
            covariance[0, 1],
            np.log(covariance[1, 1]),
        )
        return *hypers, *moves, *normal, len(set(states)), np.mean(states[1:] == states[:-1])

    direct = []
    for covariance in scipy.stats.invwishart.rvs(7, emissions.scale, count, random):
        gamma, total, stickiness = random.gamma(4), random.gamma(5), random.beta(3, 4)
        shares = random.dirichlet([gamma / size] * size)
        weights = total * ((1 - stickiness) * shares + stickiness * np.eye(size)) + 1e-12
        transitions = np.array([random.dirichlet(row) for row in weights])
        mean = random.multivariate_normal(emissions.mean, covariance / 2)
        states = walked(random, shares, transitions, begins)
        direct.append(
            measures(gamma, total, stickiness, shares, transitions, mean, covariance, states)
        )

    chain, swept = StickyHmm(priors, size, random), []
    for _ in range(count):
        states = walked(random, chain.shares, chain.transitions, begins)
        chain.sweep(emitted(random, states, chain.whitening, chain.offsets), begins)
        root = np.linalg.inv(chain.whitening[0])
        hypers = chain.diversity, chain.concentration, chain.stickiness, chain.shares
        swept.append(
            measures(
                *hypers, chain.transitions, root @ chain.offsets[0], root @ root.T, chain.states
            )
        )

    batches = np.reshape(swept, (30, count // 30, -1)).mean(axis=1)
    errors = np.sqrt(batches.var(axis=0, ddof=1) / 30 + np.var(direct, axis=0) / count)
    assert np.abs((batches.mean(axis=0) - np.mean(direct, axis=0)) / errors).max() < 4


@pytest.mark.parametrize("name", FAMILIES)
def test_the_mixture_finds_its_components_and_their_family(name):
    random, family = np.random.default_rng(4), FAMILIES[name]

    def shape():
        spread = np.diag(random.permutation([0.5, 0.8, 1.3, 2]))
        skew = np.tril(random.normal(0, 0.7, (4, 4)), -1)
        return {"spherical": np.eye(4), "diagonal": spread, "full": spread + skew}[family.shape]

    shapes = [shape() for _ in range(3)] if family.own_shape else [shape()] * 3
    whitening = np.array(shapes) * np.array([1, 2, 0.5] if family.own_volume else 1).reshape(
        -1, 1, 1
    )
    states = random.integers(3, size=6000)
    frames = emitted(random, states, whitening, (whitening @ (14 * np.eye(4)[:3, :, None]))[..., 0])
    prior = NormalInverseWishart.suited_to(frames)
    chains = [partial(Mixture, prior, each, 8) for each in FAMILIES.values() for _ in range(2)]

    best = best_of(chains, frames, np.ones(len(frames), bool), seed=0)
    assert list(FAMILIES)[best.chain // 2] == name
    assert adjusted_rand_score(states, best.states) > 0.98


def test_the_mixture_leaves_empty_the_components_that_it_does_not_need():
    random = np.random.default_rng(5)
    frames = (random.normal(size=(600, 3)) + 8 * np.eye(3)[np.arange(600) % 3]).astype(np.float32)
    chain = partial(Mixture, NormalInverseWishart.suited_to(frames), FAMILIES["VVV"], 20)
    best = best_of([chain] * 4, frames, np.ones(600, bool), seed=0)
    assert np.sort(np.bincount(best.states))[-3:].sum() > 0.95 * 600


def test_the_silhouette_is_scikit_learns():
    random = np.random.default_rng(6)
    points, labels = random.normal(size=(60, 3)), np.r_[9, random.integers(4, size=59)]
    distances = np.linalg.norm(points[:, None] - points, axis=2).astype(np.float32)
    assert clustering.silhouette(distances, labels) == pytest.approx(
        silhouette_score(points, labels), abs=1e-5
    )


@pytest.mark.parametrize(
    "sorter", [clustering.by_ward, clustering.by_k_means, clustering.by_affinity]
)
@pytest.mark.parametrize("units", [1, 2, 7])
def test_sorting_finds_how_many_units_there_are(sorter, units):
    random = np.random.default_rng(7)
    labels = np.arange(140) % units
    noise = random.normal(size=(140, 20)) * np.geomspace(1.5, 0.1, 20)
    points = (4 * random.normal(size=(units, 20))[labels] + noise).astype(np.float32)
    groups = clustering.clearest(sorter, points, seed=0).groups
    assert {each.tobytes() for each in groups} == {
        points[labels == n].tobytes() for n in range(units)
    }


def test_the_gain_of_merging_is_the_change_in_the_transitions_likelihood():
    counts = np.random.default_rng(8).integers(0, 30, (4, 4)).astype(float)
    joining = np.eye(3)[[0, 1, 2, 1]]

    def log_likelihood(counts):
        return scipy.special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum()

    change = log_likelihood(joining.T @ counts @ joining) - log_likelihood(counts)
    assert transition_gains(counts)[[1, 3], [3, 1]] == pytest.approx(change)
