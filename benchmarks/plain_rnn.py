"""One network at a time in plain torch.nn: the baseline for speed, and the tests' reference for the trainer."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import nn


class PlainNetwork(nn.Module):
    """A classifier, predictor or autoencoder, as its weights imply."""

    def __init__(self, weights: Mapping[str, np.ndarray], frozen: Iterable[str] = ()) -> None:
        super().__init__()
        for name, weight in weights.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(weight), requires_grad=name not in frozen))
        self.low_rank, self.autoencoder = "A" in weights, "W_lat" in weights

    def forward(self, inputs: torch.Tensor, scored: int) -> torch.Tensor:
        linear = nn.functional.linear
        h, states = torch.zeros_like(self.b_h), []
        for x in inputs:
            recurrent = linear(h @ self.B, self.A, self.b_h) if self.low_rank else linear(h, self.W_h, self.b_h)
            h = torch.relu(recurrent + linear(x, self.W_in))
            states.append(h)
        if self.autoencoder:
            latent, g, states = linear(h, self.W_lat, self.b_lat), torch.zeros_like(h), []
            for _ in inputs:
                g = torch.relu(linear(g, self.W_h_decoder, self.b_h_decoder) + linear(latent, self.W_in_decoder))
                states.append(g)
        return linear(torch.stack(states[-scored:]), self.W_out, self.b_out)


def train_plainly(network: PlainNetwork, inputs: np.ndarray, targets: np.ndarray) -> None:
    """One Adam step for each sequence, in the order given."""
    optimizer = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], lr=1e-3)
    for x, target in zip(torch.tensor(inputs), torch.tensor(targets), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x, len(target)), target, ignore_index=-1).backward()
        optimizer.step()
