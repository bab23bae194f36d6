"""Covariance functions. Combine them with `+`, `*` and numbers, or write the same as an expression."""

from pesmith.kernels.additive import Additive
from pesmith.kernels.algebra import Constant, Product, Scaled, Sum
from pesmith.kernels.averaged import Averaged
from pesmith.kernels.base import Features, Kernel
from pesmith.kernels.bilinear import Linear
from pesmith.kernels.expression import parse_kernel
from pesmith.kernels.radial import RBF, Matern32, Matern52, Periodic, RationalQuadratic

__all__ = [
    "RBF",
    "Additive",
    "Averaged",
    "Constant",
    "Features",
    "Kernel",
    "Linear",
    "Matern32",
    "Matern52",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Scaled",
    "Sum",
    "parse_kernel",
]
