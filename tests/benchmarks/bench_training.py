"""The trainer's overheads, on the NTT sample with a delay of 6.

The bare loop has the same network, loss, optimizer and batch size, over tensors in memory, and
does nothing else. `clone`'s time is the whole call: fitting the scaling, averaging the weights and
validating after each epoch.
"""

import copy

import torch

import rltoolkit as rl
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb

_EPOCHS, _BATCH = 5, 256


def bare_loop(network, observations, inputs):
    network = copy.deepcopy(network).train()
    optimizer = torch.optim.AdamW(network.parameters(), 6e-3, weight_decay=0.5, fused=True)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(inputs)).split(_BATCH):
            loss = network.heads.loss(network(observations[batch]), inputs[batch], {}).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def train_with_history(history):
    data = rl.featurize(rl.scan(rl.sample("ntt")), delay=6, history=history)
    rl.clone(*data.split(), epochs=1, device="cpu")


def run(scratch):
    train, val = rl.featurize(rl.load(rl.sample("ntt")), delay=6).split()
    policy = rl.clone(train, val, epochs=1, device="cpu").policy
    observations = torch.from_numpy(train.arrays()[0])[:, None]
    bare, ours = best_seconds(
        lambda: bare_loop(policy.network, observations, torch.from_numpy(train._inputs())),
        lambda: rl.clone(train, val, epochs=_EPOCHS, patience=_EPOCHS, device="cpu"),
    )
    detail = f"{_EPOCHS * len(train) / ours:,.0f} examples a second"
    yield Figure(
        "clone's speed, as a share of a bare loop's", 100 * bare / ours, 85, "%", detail=detail
    )

    states, batches = observations[:2000, 0].numpy(), observations[:2000].split(1)
    forward, act = best_seconds(
        torch.inference_mode()(lambda: [policy.network(batch) for batch in batches]),
        lambda: [policy.act(state) for state in states],
    )
    detail = f"{act / len(states) * 1e6:.0f} us a call"
    yield Figure(
        "policy.act, against a forward pass", act / forward, 3, at_most=True, detail=detail
    )

    one, eight = (peak_memory_gb(train_with_history, history) for history in (1, 8))
    detail = f"{eight:.2f} GB against {one:.2f} GB, featurizing and training"
    yield Figure(
        "history=8's memory, against history=1's", eight / one, 1.2, at_most=True, detail=detail
    )
