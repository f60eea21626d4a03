"""Sinha et al. 2019, "Variational Adversarial Active Learning"."""

import torch
from torch import Tensor, nn

from shortlist import InvalidInput
from shortlist.torch.discriminator import discrimination_loss, perceptron, verdict_loss

_VAE_STEPS = 2


class VAAL(nn.Module):
    """Variational Adversarial Active Learning (Sinha et al. 2019), which needs no classifier.

    A variational autoencoder (VAE) maps samples to latent vectors, and a discriminator learns to
    tell the labeled ones from the rest. Select the *lowest* scores, which look least like the
    labeled samples. It has its own optimisers, so train it with `step`.

    Args:
        width: The dimensions of your inputs, if they are vectors. It then makes its own encoder
            and decoder.
        encoder: For other inputs, a module from them to (rows, 2 * latent): the means, and then
            the log variances.
        decoder: With `encoder`, a module from (rows, latent) back to the inputs' shape.
        latent: The dimensions of a latent vector, 32 by default.
        beta: The weight of the KL term in the VAE's loss, 1 by default.
        adversary: The weight in that loss of fooling the discriminator, 1 by default.
        lr: The learning rate of both Adam optimisers, 5e-4 by default.

    Raises:
        InvalidInput: There is no `width`, and not both an `encoder` and a `decoder`.

    Example:
        >>> vaal = VAAL(width=4)
        >>> vae_loss, discriminator_loss = vaal.step(x[:10], x[10:])  # for each pair of minibatches
        >>> pool.push(range(20), "vaal", scores={"labeled": vaal(x)})
        20
        >>> len(pool.select(5, "score", largest=False))
        5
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
        self.encoder = encoder
        """From inputs to the means and log variances of their latent vectors."""
        self.decoder = decoder
        """From latent vectors back to inputs."""
        self.discriminator = perceptron(latent, 256, 1)
        """From latent vectors to the logit of being labeled."""
        self._beta, self._adversary = beta, adversary
        self._vae_optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr)
        self._discriminator_optimizer = torch.optim.Adam(self.discriminator.parameters(), lr)

    def forward(self, inputs: Tensor) -> Tensor:
        """Scores how much each sample looks like a labeled one, by the mean of its latent vector.

        Args:
            inputs: A minibatch, such as (rows, width).

        Returns:
            (rows,) probabilities. The lowest are most worth a label.
        """
        probability: Tensor = self.discriminator(self._mean(inputs))[:, 0].sigmoid()
        return probability

    def step(self, labeled: Tensor, unlabeled: Tensor) -> tuple[float, float]:
        """Trains on one pair of minibatches: two steps for the VAE, then one for the discriminator.

        Args:
            labeled: Inputs of labeled samples, such as (rows, width). Their labels are not needed.
            unlabeled: Inputs of unlabeled samples.

        Returns:
            The VAE's loss and the discriminator's.
        """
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
