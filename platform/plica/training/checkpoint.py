"""Save a long fold between epochs, so that it resumes where it was."""

import io
import time
from dataclasses import dataclass, field

import torch
from upath import UPath

from plica.stats.names import History
from plica.storage import read_whole, write_atomically


@dataclass
class Checkpoint:
    path: UPath
    interval: float = 60
    """Seconds between saves. A shorter fold is cheaper to repeat than to save."""
    _saved: float = field(default_factory=time.monotonic)

    def save_if_due(
        self, network: torch.nn.Module, optimiser: torch.optim.Optimizer, history: History
    ) -> None:
        if time.monotonic() - self._saved < self.interval:
            return
        frozen = {name for name, value in network.named_parameters() if not value.requires_grad}
        weights = {key: value for key, value in network.state_dict().items() if key not in frozen}
        buffer = io.BytesIO()
        torch.save((weights, optimiser.state_dict(), history), buffer)
        write_atomically(self.path, buffer.getvalue())
        self._saved = time.monotonic()

    def restore(self, network: torch.nn.Module, optimiser: torch.optim.Optimizer) -> History:
        """The finished epochs: none if nothing was saved."""
        if not self.path.exists():
            return []
        content = io.BytesIO(read_whole(self.path))
        weights, moments, history = torch.load(content, map_location="cpu", weights_only=True)
        network.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(moments)
        return history

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
