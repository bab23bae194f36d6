"""Making a model mean the same to ichor and DL_FFLUX as it does here, and saying so where it cannot."""

from dataclasses import replace

import numpy as np

from pesmith.formats.ferebus_model import ichor_wraps_otherwise
from pesmith.surface.atom_model import AtomModel
from pesmith.surface.kernel_tree import Branch, Leaf, Tree, leaves, map_leaves

# ichor recognises a line by any of these within it, and tries them in this order.
_KEYWORDS = (
    *("<TODO>", "program", "version", "jitter", "nugget", "noise", "likelihood"),
    *("=", "name", "property", "ALF", "composition"),
)


def ichor_keyword(text: str, before: str | None = None) -> str | None:
    """What in `text` would make ichor take its line for another, if it tries that one `before` the line's own."""
    keywords = _KEYWORDS[: _KEYWORDS.index(before) if before else None]
    return next((word for word in keywords if word in text), None)


def portable(model: AtomModel) -> AtomModel:
    """A model with the same predictions, in the form that ichor and DL_FFLUX are likeliest to share."""
    model = _fold_constants(model)
    return replace(model, tree=map_leaves(model.tree, lambda leaf: _align_wrapping(leaf, model)))


def _fold_constants(model: AtomModel) -> AtomModel:
    """Neither loads a constant kernel. A factor can go into the weights, and a term into the mean."""
    while isinstance(tree := model.tree, Branch):
        constants = [part for part in tree.parts if isinstance(part, Leaf) and part.type == "constant"]
        rest = tuple(part for part in tree.parts if part not in constants)
        if not constants or not rest:
            break
        model = replace(model, tree=Branch(tree.sign, rest) if len(rest) > 1 else rest[0])
        if tree.sign == "*":
            factor = float(np.prod([constant.values for constant in constants]))
            model = replace(model, nugget=model.nugget / factor, weights=model.weights * factor)
        else:
            # This is the constant times Σw, which summing the weights would give with too few digits.
            shift = float(np.mean(model.y - model.nugget * model.weights - model.predict(model.x)))
            kind = model.mean.type if model.mean.power else "constant"
            model = replace(model, mean=replace(model.mean, type=kind, value=model.mean.value + shift))
    return model


def _wrapped(leaf: Leaf, model: AtomModel) -> list[int]:
    """The features of `leaf` for which wrapping can matter. The third is an angle within [0, π]."""
    return [j for j in leaf.dims if j % 3 == 2 and (j > 2 or np.ptp(model.x[:, j]) > np.pi)]


def _align_wrapping(leaf: Leaf, model: AtomModel) -> Leaf:
    if not ichor_wraps_otherwise(leaf):
        return leaf
    if not _wrapped(leaf, model):
        return replace(leaf, type="rbf")
    theta, dims = dict(zip(leaf.dims, leaf.values, strict=True)), tuple(range(model.x.shape[1]))
    return replace(leaf, dims=dims, values=tuple(theta.get(j, 0.0) for j in dims))


def _has_sum(tree: Tree) -> bool:
    return isinstance(tree, Branch) and (tree.sign == "+" or any(map(_has_sum, tree.parts)))


def disagreements(model: AtomModel) -> list[str]:
    """Each way in which a consumer would not give this model's predictions, with its remedy."""
    kernels, found = list(leaves(model.tree)), []
    if kinds := sorted({leaf.type for leaf in kernels} & {"constant", "linear"}):
        found.append(
            f"Neither ichor nor DL_FFLUX can load a {' or '.join(kinds)} kernel. For them, leave it out of "
            "`kernel`; a number that multiplies or is added to the whole expression is safe."
        )
    for text, key in ((model.system, "name"), (model.atom, "property"), (model.property, "property")):
        if word := ichor_keyword(text, key):
            found.append(f"ichor will misread the name {text!r}, which contains {word!r}. Rename it.")
    if model.mean.type != "constant":
        found.append('DL_FFLUX has only a constant mean and may predict otherwise. For it, set mean = "constant".')
    if _has_sum(model.tree):
        found.append("DL_FFLUX multiplies all kernels and will not evaluate a sum. For it, use only `*`.")
    elif not kinds and sorted(j for leaf in kernels for j in leaf.dims) != list(range(model.x.shape[1])):
        found.append(
            "DL_FFLUX takes exactly one kernel for each feature and will predict otherwise. For it, put each "
            "feature in the `active_dimensions` of one kernel."
        )
    if any(leaf.type == "rbf" and _wrapped(leaf, model) for leaf in kernels):
        found.append(
            "DL_FFLUX wraps the azimuths (features 6, 9, ...) even for `rbf`, and will predict otherwise where "
            'two differ by more than π. For it, use type = "rbf-cyclic", or `periodic` on the azimuths.'
        )
    if np.finfo(float).eps * np.linalg.norm(model.weights) > 1e-4 * np.ptp(model.y) > 0:
        found.append(
            "The weights are so large that rounding error will show in the predictions, differently in ichor, "
            "DL_FFLUX and here. Raise `noise`, or set optimise_noise = true."
        )
    return found
