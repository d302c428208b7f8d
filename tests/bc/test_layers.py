import torch

from rltoolkit.bc.layers import Residual


def test_passing_over_the_gradient_of_a_fixed_input_changes_no_other():
    layers, fixed = Residual(7, 16, 1).train(), torch.randn(5, 4)
    learned, weights = torch.randn(5, 3, requires_grad=True), torch.randn(5, 16)
    apart, joined = (
        torch.autograd.grad((layers(*inputs) * weights).sum(), [learned, *layers.parameters()])
        for inputs in ([fixed, learned], [torch.cat([fixed, learned], dim=1)])
    )
    torch.testing.assert_close(apart, joined)
