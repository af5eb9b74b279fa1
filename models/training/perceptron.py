"""Fitting the ranker's perceptron, on a softmax over each user's candidates."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from models.ranking.perceptron import Perceptron
from models.training.examples import Examples

SHOWN_USERS, FEWEST_EPOCHS, MOST_EPOCHS, BATCH_USERS = 90_000, 3, 6, 128
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
SAMPLED_BATCHES = 32  # for the features' means and spreads


def fit_perceptron(
    examples: list[Examples], scores: list[Tensor], seed: int, most_epochs: int = MOST_EPOCHS
) -> Perceptron:
    """It learns what is to be added to the `scores` [B, P] of each batch."""
    generator = torch.Generator().manual_seed(seed)
    perceptron = Perceptron(examples[0].features.shape[2])
    sample = examples[:: len(examples) // SAMPLED_BATCHES + 1]
    rows = torch.cat([each.features[each.mask] for each in sample])
    # The floor keeps a feature that hardly varies here from counting for much where it does.
    perceptron.mean, perceptron.spread = rows.mean(dim=0), rows.std(dim=0, correction=0) + 0.02
    for weight, bias in perceptron.layers:
        bound = weight.shape[1] ** -0.5 * (0.1 if len(bias) == 1 else 1)
        weight.uniform_(-bound, bound, generator=generator)
    learned = [each.requires_grad_() for layer in perceptron.layers for each in layer]
    users = [
        user
        for each, own in zip(examples, scores, strict=True)
        for user in zip(each.features, own, each.mask, each.labels, strict=True)
    ]
    epochs = min(max(SHOWN_USERS // len(users), FEWEST_EPOCHS), most_epochs)
    orders = (torch.randperm(len(users), generator=generator) for _ in range(epochs))
    batches = [batch.tolist() for order in orders for batch in order.split(BATCH_USERS)]
    optimiser = torch.optim.AdamW(learned, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    for batch in batches:
        columns = zip(*(users[user] for user in batch), strict=True)
        features, given, mask, labels = (pad_sequence(list(e), batch_first=True) for e in columns)
        with torch.enable_grad():
            logs = (given + perceptron(features)).masked_fill(~mask, -1e9).log_softmax(dim=1)
            (-(logs * labels).sum() / BATCH_USERS).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    for each in learned:
        each.requires_grad_(False)
    return perceptron
