import pytest
import torch

import rltoolkit as rl
from rltoolkit.bc import layers as layers_module
from rltoolkit.bc.layers import Residual
from tests.bc.toys import compass


def test_passing_over_the_gradient_of_a_fixed_input_changes_no_other():
    layers, fixed = Residual(7, 16, 1).train(), torch.randn(5, 4)
    learned, weights = torch.randn(5, 3, requires_grad=True), torch.randn(5, 16)
    apart, joined = (
        torch.autograd.grad((layers(*inputs) * weights).sum(), [learned, *layers.parameters()])
        for inputs in ([fixed, learned], [torch.cat([fixed, learned], dim=1)])
    )
    torch.testing.assert_close(apart, joined)


@pytest.mark.parametrize(
    ("values", "batch_size", "coarse"), [(False, 256, True), (False, 64, False), (True, 256, False)]
)
def test_bfloat16_is_for_classes_in_large_batches_and_learns_the_same(
    monkeypatch, values, batch_size, coarse
):
    observations, actions = compass()
    actions = [each + 0.5 for each in actions] if values else actions
    parts, losses = rl.Dataset.from_arrays(observations, actions).split(), []
    alone = {"decoders": False, "device": "cpu"}
    for has_it in False, True:
        monkeypatch.setattr(layers_module, "_HAS_BFLOAT16", has_it)
        run = rl.clone(*parts, epochs=4, hidden=128, batch_size=batch_size, **alone)
        losses.append(run.history["val_loss"].iloc[-1])
    assert (losses[0] != losses[1]) == coarse
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
