"""Products with the policy's Fisher matrix, and solving with them."""

from collections.abc import Callable

import torch
from torch import Tensor

from flipsafe.models.distributions import Distribution
from flipsafe.models.parameters import FlatParameters

Product = Callable[[Tensor], Tensor]


def fisher_product(weights: FlatParameters, distribution: Distribution, parameters: Tensor, damping: float) -> Product:
    """v -> (J'MJ + damping I) v: J is the Jacobian of the distribution's `parameters`, M their Fisher matrix.

    That is the Hessian of the mean KL, without differentiating the network twice. J'u is linear in u, so
    its derivative in u gives Jv. Unlike `torch.func.jvp`, this reuses one forward pass, and two threads can share it.
    """
    u = torch.zeros_like(parameters, requires_grad=True)
    pulled_back = weights.gradient(parameters, u, create_graph=True)
    fixed = parameters.detach()

    def product(v: Tensor) -> Tensor:
        (pushed,) = torch.autograd.grad(pulled_back, u, v, retain_graph=True)
        return weights.gradient(parameters, distribution.fisher(fixed, pushed) / len(fixed)).add_(v, alpha=damping)

    return product


def conjugate_gradient(product: Product, target: Tensor, steps: int) -> Tensor:
    """Approximately solve product(x) = target, for a positive definite product."""
    size = float(target.abs().max())
    x = torch.zeros_like(target)
    if not size:
        return x
    # Scaled to 1, so that squares neither overflow nor vanish in float32.
    residual = target / size
    direction = residual.clone()
    error = first_error = float(residual @ residual)
    for _ in range(steps):
        image = product(direction)
        length = error / float(direction @ image)
        x.add_(direction, alpha=length)
        residual.sub_(image, alpha=length)
        error, previous = float(residual @ residual), error
        if error < 1e-10 * first_error:
            break
        direction = residual.add(direction, alpha=error / previous)
    return x * size
