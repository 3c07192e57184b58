"""One optimiser step: mixed precision, accumulation, clipping and the learning-rate schedule."""

import copy
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pseudotrack.configs.student import PretrainSettings, TrainingSettings
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.layers import compile_parts
from pseudotrack.networks.losses import LossSettings, holding_loss
from pseudotrack.networks.precision import autocast, choose_dtype
from pseudotrack.networks.prediction import Batch
from pseudotrack.progress import say
from pseudotrack.student.distributed import Ranks
from pseudotrack.student.optim import Muon, scheduled


class Learner:
    """A network with its optimiser. Parameters that need no gradient are left exactly as they are."""

    def __init__(
        self, network: StudentNetwork, settings: TrainingSettings, ranks: Ranks, hold_visibility: float
    ) -> None:
        self.network = network.to(ranks.device).train()
        network.checkpointing = settings.activation_checkpointing
        self._settings, self._ranks, self._hold_visibility = settings, ranks, hold_visibility
        spec = network.spec
        usual_rate = spec.pretraining_rate if isinstance(settings, PretrainSettings) else spec.learning_rate
        self._peak_rate = usual_rate if settings.learning_rate is None else settings.learning_rate
        self._iterations = settings.iterations or spec.training_iterations
        self._loss_settings = LossSettings(
            spec.track_weight if settings.track_weight is None else settings.track_weight,
            settings.auxiliary_weight,
            settings.huber_delta,
            settings.confidence_radius,
        )
        self._starting = copy.deepcopy(network).requires_grad_(False) if hold_visibility else None
        if settings.compile:
            compile_parts(network)
        self._has_gradient = False
        self._dtype = choose_dtype(settings.precision, ranks.device)
        self._trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = (
            Muon(network, settings.weight_decay, spec.adam_parameters)
            if (settings.optimiser or spec.optimiser) == "muon"
            else torch.optim.AdamW(self._trained, weight_decay=settings.weight_decay, fused=True)
        )
        self._scaler = torch.amp.GradScaler(ranks.device.type, 1024, enabled=self._dtype == torch.float16)
        self._shared = (
            DistributedDataParallel(network, broadcast_buffers=False) if ranks.world_size > 1 else None
        )

    def accumulate(self, batches: Sequence[Batch], last: bool) -> dict[str, Tensor]:
        """Add the gradient of one of a step's passes, and return its share of each term of the loss."""
        total: dict[str, Tensor] = {}
        for batch in batches:
            share = len(batch) / (self._settings.batch_size * self._settings.accumulation)
            # Exactly one exchange per step, however the clips' shapes have split each rank's batches.
            exchange = last and batch is batches[-1]
            terms = self._backpropagate(batch.to(self._ranks.device), share, exchange)
            total |= {name: total.get(name, 0) + share * term.detach() for name, term in terms.items()}
        return total

    def _backpropagate(self, batch: Batch, share: float, exchange: bool) -> dict[str, Tensor]:
        """If memory runs out, activation checkpointing is switched on and the batch is tried again."""
        while True:
            repeatable = True
            try:
                with nullcontext() if exchange or self._shared is None else self._shared.no_sync():
                    terms = self._losses(batch)
                    # Half a backward pass can be undone only if it is this step's first, and was not shared.
                    repeatable = not self._has_gradient and not (exchange and self._shared)
                    self._scaler.scale(share * torch.stack(list(terms.values())).sum()).backward()
                self._has_gradient = True
                return terms
            except torch.OutOfMemoryError:
                if self.network.checkpointing or not repeatable:
                    raise
            terms = {}  # lets go of the graph
            if not self._has_gradient:
                self._optimiser.zero_grad()
            self.network.checkpointing = True
            say("The GPU's memory is short, so activations are now recomputed in the backward pass.")

    def learning_rate(self, step: int) -> float:
        return scheduled(self._peak_rate, step, self._settings)

    def update(self, step: int) -> float:
        """Apply the accumulated gradient, unless it is not finite, and return its norm."""
        for group in self._optimiser.param_groups:
            group["lr"] = self.learning_rate(step)
        self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._trained, self._settings.gradient_limit).item()
        if math.isfinite(norm):
            self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        self._has_gradient = False
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # a scaler that was not in use has no state
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        inputs = batch.frames, batch.queries, self._iterations
        with autocast(self._ranks.device, self._dtype):
            starting = self._starting(*inputs).windows if self._starting else None
            prediction = (self._shared or self.network)(*inputs)
            terms = self.network.loss(prediction, batch, self._loss_settings)
        if starting:
            terms["holding"] = self._hold_visibility * holding_loss(prediction.windows, starting, batch)
        return terms
