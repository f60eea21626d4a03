"""Sinha et al. 2019, "Variational Adversarial Active Learning"."""

import torch
from torch import Tensor, nn

from shortlist import InvalidInput
from shortlist.torch.discriminator import discrimination_loss, perceptron, verdict_loss

_VAE_STEPS = 2


class VAAL(nn.Module):
    """A beta-VAE, and a discriminator on its latent space. Select its *lowest* scores.

    Give `width` for vectors, such as embeddings. For anything else give an `encoder` to
    (rows, 2 * latent), the means and then the log variances, and a `decoder` back.
    """

    def __init__(
        self,
        width: int | None = None,
        *,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        latent: int = 32,
        beta: float = 1.0,
        adversary: float = 1.0,
        lr: float = 5e-4,
    ) -> None:
        super().__init__()
        if width:
            encoder, decoder = perceptron(width, 256, 2 * latent), perceptron(latent, 256, width)
        if encoder is None or decoder is None:
            raise InvalidInput("VAAL needs the width of its vectors, or an encoder and a decoder.")
        self.encoder, self.decoder = encoder, decoder
        self.discriminator = perceptron(latent, 256, 1)
        self._beta, self._adversary = beta, adversary
        self._vae_optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr)
        self._discriminator_optimizer = torch.optim.Adam(self.discriminator.parameters(), lr)

    def forward(self, inputs: Tensor) -> Tensor:
        """The probability that each sample is a labeled one, at its posterior mean."""
        probability: Tensor = self.discriminator(self._mean(inputs))[:, 0].sigmoid()
        return probability

    def step(self, labeled: Tensor, unlabeled: Tensor) -> tuple[float, float]:
        """Trains on a minibatch of each. Returns the VAE's loss and the discriminator's."""
        for _ in range(_VAE_STEPS):
            vae_loss = self._vae_loss(labeled) + self._vae_loss(unlabeled)
            _descend(self._vae_optimizer, vae_loss)
        loss = discrimination_loss(self.discriminator, self._mean(labeled), self._mean(unlabeled))
        _descend(self._discriminator_optimizer, loss)
        return vae_loss.item(), loss.item()

    def _mean(self, inputs: Tensor) -> Tensor:
        mean: Tensor = self.encoder(inputs).chunk(2, 1)[0]
        return mean

    def _vae_loss(self, inputs: Tensor) -> Tensor:
        mean, log_variance = self.encoder(inputs).chunk(2, 1)
        drawn = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        misfit = (self.decoder(drawn) - inputs).square().flatten(1).sum(1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        loss: Tensor = (misfit + self._beta * divergence).mean()
        return loss + self._adversary * verdict_loss(self.discriminator(mean), labeled=True)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
