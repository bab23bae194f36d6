import numpy as np
import pytest
from potentials import central_difference

from pesmith.regression.network import ACTIVATIONS, Inputs, Network


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_jaxs(name):
    import jax

    z = np.linspace(-30, 30, 40)
    with jax.enable_x64(True):
        expected = jax.vmap(jax.value_and_grad(getattr(jax.nn, name)))(z)
    np.testing.assert_allclose(ACTIVATIONS[name](z, np), expected, atol=1e-12)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_derivatives_with_images_a_periodic_feature_and_a_trend(name):
    rng = np.random.default_rng(0)
    inputs = Inputs(np.array([[0, 2, 2], [1, 2, 2]]), np.array([0.0, 1, 1]), np.array([0, 0, np.pi / 2]), 0.1, 0.7)
    layers = tuple((rng.normal(size=shape), rng.normal(size=shape[1])) for shape in [(3, 4), (4, 4), (4, 1)])
    trend = rng.normal(size=(4, 4))
    network, x = Network(inputs, layers, name, 5.0, 2.0, trend + trend.T), rng.normal(size=(1, 3))
    gradient = central_difference(lambda v: network.evaluate(v[None])[0][0], x[0])
    hessian = central_difference(lambda v: network.evaluate(v[None], True)[1][0], x[0])
    np.testing.assert_allclose(network.evaluate(x, True)[1][0], gradient, atol=1e-6)
    np.testing.assert_allclose(network.hessian_products(x, np.eye(3)[None])[0], hessian, atol=1e-5)
