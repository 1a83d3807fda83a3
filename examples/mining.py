"""Find the few crops that a model gets badly wrong. Counting a small crop costs far less than training on one."""

import numpy as np
import torch
from torch import Tensor, nn

from cameras import photograph
from crops import Crops

_CANDIDATES = 8  # for each crop that is kept
_EMPTY_BOOST = 5.0  # pictures of nobody are searched this much more often than they are trained on
_WRONG = 1.0  # a picture is a suspect once a crop of it has this error, which is a logarithm


class Miner:
    """A false crowd is in about one empty crop of fifty, so an ordinary batch seldom has any."""

    def __init__(self, crops: Crops, number: int, side: int, device: torch.device) -> None:
        self.crops, self.number, self.side, self.device = crops, number, side, device
        self.suspicion = np.zeros(len(crops.samples))

    @torch.no_grad()
    def hardest(self, model: nn.Module, rng: np.random.Generator) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The worst-counted of some fresh crops: with camera defects, without them, and their heads."""
        chances = self.crops.shares.copy()
        chances[self.crops.empty] *= _EMPTY_BOOST
        suspects = self.suspicion / (2 * self.suspicion.sum() + 20)  # they fill up to a third of the draw
        chances = chances / chances.sum() + suspects
        chosen = rng.choice(len(chances), self.number * _CANDIDATES, p=chances / chances.sum())
        clean, targets = self.crops.cut(chosen, self.side, rng)
        images, clean = photograph(clean.to(self.device), self.crops.recipe, rng)
        counts = model(images).sum((1, 2, 3)).cpu().numpy()
        true = np.array([len(points) for points in targets])
        # Only a crowd without defects counts as missed. People who can hardly be seen would teach the model to guess.
        plain = (images == clean).flatten(1).all(1).cpu().numpy() & (true > self.crops.recipe.empty_heads)
        errors = np.maximum(np.log((counts + 0.2) / (true + 0.2)), plain * np.log((true + 1) / (counts + 1)) / 2)
        self.suspicion[chosen] = np.where(errors > _WRONG, 1, 0.7 * self.suspicion[chosen])
        worst = errors.argsort()[-self.number :].tolist()
        return images[worst], clean[worst], [targets[index] for index in worst]

    def state_dict(self) -> dict[str, Tensor]:
        return {"suspicion": torch.from_numpy(self.suspicion)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.suspicion = state["suspicion"].numpy()
