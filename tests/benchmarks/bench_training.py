"""The trainer's overheads, on the NTT sample with a delay of 6.

The bare loop has the same network, decoder, losses, optimizer and batch size, over tensors in
memory, and does nothing else. `clone`'s time is the whole call: fitting the scaling, averaging the
weights, validating after each epoch and calibrating.
"""

import copy

import torch

import rltoolkit as rl
from rltoolkit.bc.class_decoder import MEMORY
from rltoolkit.bc.player import actions_around
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb

_EPOCHS, _BATCH = 5, 256


def bare_loop(player, observations, inputs, actions):
    player, noise = copy.deepcopy(player).train(), torch.Generator()
    optimizer = torch.optim.AdamW(player.parameters(), 2e-3, weight_decay=0.5, fused=True)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(inputs)).split(_BATCH):
            outputs, context = player.network.read(observations[batch])
            losses = player.network.heads.loss(outputs, inputs[batch], {})
            losses = losses + player.decoder_loss(context, actions[batch], {}, noise)
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()


def train_with_history(history):
    data = rl.featurize(rl.scan(rl.sample("ntt")), delay=6, history=history)
    rl.clone(*data.split(), epochs=1, device="cpu")


def run(scratch):
    train, val = rl.featurize(rl.load(rl.sample("ntt")), delay=6).split()
    policy = rl.clone(train, val, epochs=1, device="cpu").policy
    observations = torch.from_numpy(train.arrays()[0])[:, None]
    inputs = torch.from_numpy(train._examples.actions())
    actions = torch.from_numpy(actions_around(train._examples, slice(None), -MEMORY, MEMORY + 1))
    bare, ours = best_seconds(
        lambda: bare_loop(policy._player, observations, inputs, actions),
        lambda: rl.clone(train, val, epochs=_EPOCHS, patience=_EPOCHS, device="cpu"),
    )
    detail = f"{_EPOCHS * len(train) / ours:,.0f} examples a second"
    yield Figure(
        "clone's speed, as a share of a bare loop's", 100 * bare / ours, 85, "%", detail=detail
    )

    states, batches = observations[:2000, 0].numpy(), observations[:2000].split(1)
    forward, *acts = best_seconds(
        torch.inference_mode()(lambda: [policy.network(batch) for batch in batches]),
        lambda: [policy.act(state, sample=False) for state in states],
        lambda: [policy.act(state) for state in states],
    )
    for name, act in zip(("sample=False", "its own way"), acts, strict=True):
        detail = f"{act / len(states) * 1e6:.0f} us a call"
        name = f"policy.act, {name}, against a forward pass"
        yield Figure(name, act / forward, 3, at_most=True, detail=detail)

    one, eight = (peak_memory_gb(train_with_history, history) for history in (1, 8))
    detail = f"{eight:.2f} GB against {one:.2f} GB, featurizing and training"
    yield Figure(
        "history=8's memory, against history=1's", eight / one, 1.2, at_most=True, detail=detail
    )
