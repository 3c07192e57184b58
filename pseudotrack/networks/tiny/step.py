"""Moving every point on by one frame: propose places, ask the neighbours, choose one, and refine it.

The geometry is built in, and the layers only learn how far to believe each measurement. That is what lets
a CPU train it. Shapes start with (B, N), and positions are in pixels.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.initial import head
from pseudotrack.networks.layers import Mlp
from pseudotrack.networks.tiny.matching import RADII, Level, features_at, peak_near, search, unit
from pseudotrack.networks.tiny.neighbours import HEADS, Neighbours

TEMPLATES = 3  # how the point looked at its query, lately while it was seen, and in the frame before
# Each proposal is a mix of the templates, a reach in pixels, and whether it is centred on the point's home.
_SEARCH_PROPOSALS = (((1, 0, 0), 200, 0), ((0.6, 0.4, 0), 20, 1), ((0, 0, 1), 60, 0), ((0, 0.3, 0.7), 12, 0))
_CONTEXT_PROPOSALS = (((0.6, 0.4, 0), 150, 1), ((0, 0.3, 0.7), 50, 0))
_MEMORY_RATE, _DRIFT_RATE = 0.2, 0.2
_MAX_SPEED = 48.0
_MOVES = len(RADII) * (TEMPLATES + 1) + 3
_MESSAGE = 32


class State(NamedTuple):
    """All that is remembered of the points."""

    xy: Tensor  # (B, N, 2)
    velocity: Tensor  # (B, N, 2): the step expected next
    drift: Tensor  # (B, N, 2): the mean step of late, alike for points of one object
    origin: Tensor  # (B, N, 2): the query
    home: Tensor  # (B, N, 2): where the points that were queried with it say that it belongs
    templates: Tensor  # (B, N, TEMPLATES, D): each level's features, then the biases of their soft peaks
    hidden: Tensor  # (B, N, width)
    age: Tensor  # (B, N, 1): frames seen from the query's on, and so 0 before it


class Trace(NamedTuple):
    """What a step considered, for the losses."""

    candidates: Tensor  # (B, N, K + HEADS, 2): the last are the neighbours' guesses
    first_scores: Tensor  # (B, N, K): before the neighbours were heard
    scores: Tensor  # (B, N, K + HEADS)
    guesses: Tensor  # (B, N, 1 + HEADS, 2): by the velocity, and the neighbours'
    refined: Tensor  # (B, N, iterations, 2)


class Step(nn.Module):
    def __init__(self, channels: tuple[int, ...], width: int) -> None:
        """`channels` of each level: fine, search, and one or more of context."""
        super().__init__()
        self.channels, half, levels = channels, width // 2, len(channels)
        self.proposals = [_SEARCH_PROPOSALS, *[_CONTEXT_PROPOSALS] * (levels - 2)]
        self.candidate_kinds = nn.ParameterList(torch.zeros(len(each) * half) for each in self.proposals)
        self.candidate_evidence = nn.ModuleList(nn.Linear(3 * TEMPLATES, half, bias=False) for _ in channels)
        self.candidate_place = nn.Linear(7, half)
        self.recall = nn.Linear(width, (1 + HEADS) * half)
        self.candidate_mix = nn.Linear(half, half)
        self.first_head = head(half, 1)
        self.summary = nn.Linear(half + width, width)
        self.neighbours = Neighbours(width, _MESSAGE)
        self.hearing = nn.Linear(_MESSAGE + 2 * HEADS + 3, width)
        self.advice = nn.Linear(width, half)
        self.agreement = nn.Linear(4, half, bias=False)
        self.second_mix = nn.Linear(half, half)
        self.second_head = head(half, 1)
        self.choice = nn.Linear(half + 1 + HEADS, width)
        measured = sum(TEMPLATES * ((2 * radius + 1) ** 2 + 4) + 3 for radius in RADII) + 2 * HEADS + 1
        self.measurement = nn.Linear(measured, width)
        self.refinement = Mlp(width, 2 * width)
        self.move_head = head(width, _MOVES + 1)
        self.memory = nn.GRUCell(width, width)
        self.velocity_head = head(width, 3)
        self.judgement = nn.Linear(2 * width, half)
        self.visibility_head = head(half, 2)

    def blank(self, like: Tensor) -> State:
        """The state of points (B, N, 2) that have not started."""
        zeros = torch.zeros_like(like)
        templates = like.new_zeros(*like.shape[:2], TEMPLATES, sum(self.channels) + 2 * len(RADII))
        hidden = like.new_zeros(*like.shape[:2], self.memory.hidden_size)
        return State(like, zeros, zeros, like, like, templates, hidden, zeros[..., :1])

    def forward(
        self,
        levels: list[Level],
        state: State,
        queries: Tensor,
        starting: Tensor,
        related: Tensor,
        iterations: int,
    ) -> tuple[State, Tensor, Trace]:
        """The next state, and the logits (B, N, 2) of visibility and confidence.

        Points that are `starting` (B, N, 1) begin at `queries` (B, N, 2). Those that are `related` (N, N)
        may hear each other.
        """
        *features, biases = state.templates.split([*self.channels, 2 * len(RADII)], -1)
        templates = [unit(each) for each in features]
        corner = state.xy.new_tensor([levels[0].stride * side for side in levels[0].maps.shape[2:0:-1]])
        expected = state.xy + state.velocity
        candidates = self._propose(
            levels, templates, expected.detach(), (state.home + state.velocity).detach()
        )

        kinds = torch.cat(list(self.candidate_kinds)).view(candidates.shape[2], -1)
        recalled = self.recall(state.hidden).view(*expected.shape[:2], 1 + HEADS, -1)
        options = self._describe(levels, templates, candidates, state, corner) + kinds + recalled[:, :, :1]
        options = options + self.candidate_mix(options.relu())
        first_scores = 4 * self.first_head(options.relu())[..., 0]
        first = _best(candidates, first_scores)
        token = self.summary(torch.cat([_pooled(options, first_scores), state.hidden], -1)).relu()

        heard = related & torch.stack([(state.age.mT > 0) & related, state.age == state.age.mT], 1)
        before = torch.stack([state.xy, state.origin], 1)
        guesses, report = self.neighbours(
            _normed(token), before, first, state.velocity.detach(), state.drift, templates[2][:, :, 1], heard
        )
        guessed = guesses.detach().clamp(-corner, 2 * corner)
        carried, home = guessed.unbind(2)
        surprises = carried[:, :, None] - torch.stack([state.xy, first, home], 2)
        token = token + self.hearing(torch.cat([report, _log_length(surprises)], -1))
        candidates, options = torch.cat([candidates, guessed], 2), torch.cat([options, recalled[:, :, 1:]], 2)
        apart = candidates[:, :, :, None] - guessed[:, :, None]
        options = options + self.agreement(_nearness(apart)) + self.advice(token)[:, :, None]
        options = options + self.second_mix(options.relu())
        scores = 4 * self.second_head(options.relu())[..., 0]
        xy, chances = _best(candidates, scores), scores.detach().softmax(-1)
        support = (chances * _closeness(candidates - xy[:, :, None])).sum(-1, keepdim=True)
        token = token + self.choice(
            torch.cat([_pooled(options, scores), 2 * support, 2 * chances[..., -HEADS:]], -1)
        )

        refined = []
        for _ in range(iterations):
            xy, opinion = self._refine(levels, templates, biases, xy.detach(), guessed, token, corner)
            refined.append(xy)
        xy = xy.detach()
        hidden = self.memory(opinion.flatten(0, 1), state.hidden.flatten(0, 1)).view_as(state.hidden)
        logits = 2 * self.visibility_head(self.judgement(torch.cat([opinion, hidden], -1)).relu())
        guesses = torch.cat([expected[:, :, None], guesses], 2)
        trace = Trace(candidates, first_scores, scores, guesses, torch.stack(refined, 2))

        motions = _limited(torch.stack([xy - state.xy, state.velocity.detach(), carried - state.xy], 2))
        velocity = _limited(((0.25 + self.velocity_head(hidden))[..., None] * motions).sum(2))
        visibility, confidence = logits.split(1, -1)
        inside = _margin(xy, corner) >= 0
        trust = (visibility.sigmoid() * confidence.sigmoid()).detach() * inside
        if not self.training:
            logits = torch.cat([visibility.where(inside, -20), confidence], -1)
        drift = state.drift.lerp(motions[:, :, 0], _DRIFT_RATE)
        moved = State(
            xy.clamp(-corner, 2 * corner),
            velocity,
            drift,
            state.origin,
            home,
            state.templates,
            hidden,
            state.age + 1,
        )
        # A point that has not started waits at its query.
        going = (state.age > 0) & ~starting
        fresh = self.blank(queries)._replace(age=starting.to(xy.dtype))
        kept = (
            new.where(going, old) if new.ndim == 3 else new for new, old in zip(moved, fresh, strict=True)
        )
        return _remember(levels, State(*kept), trust, going), logits, trace

    def _propose(
        self, levels: list[Level], templates: list[Tensor], expected: Tensor, home: Tensor
    ) -> Tensor:
        """Candidate places (B, N, K, 2), from every level but the finest."""
        found = []
        for level, looks, proposals in zip(levels[1:], templates[1:], self.proposals, strict=True):
            mix, reach, at_home = (expected.new_tensor(part) for part in zip(*proposals, strict=True))
            centres = expected[:, :, None] + at_home[:, None] * (home - expected)[:, :, None]
            reaches = reach.repeat(expected.shape[1])[:, None]
            best = search(level, (mix @ looks).flatten(1, 2), centres.flatten(1, 2), reaches)
            found.append(best.view_as(centres))
        return torch.cat(found, 2)

    def _describe(
        self, levels: list[Level], templates: list[Tensor], candidates: Tensor, state: State, corner: Tensor
    ) -> Tensor:
        """(B, N, K, width / 2): how like the templates each candidate is, and where it lies."""
        origins = torch.stack([state.xy, state.xy + state.velocity, state.home + state.velocity], 2).detach()
        apart = _log_length(candidates[:, :, :, None] - origins[:, :, None]) - 2
        company = _closeness(candidates[:, :, :, None] - candidates[:, :, None]).mean(-1, keepdim=True)
        own = torch.cat(
            [_log_length(state.velocity.detach())[..., None], _edge(origins[:, :, 1], corner)], -1
        )
        place = [apart, 3 * company - 1.5, _edge(candidates, corner), own[:, :, None].expand_as(candidates)]
        described = self.candidate_place(torch.cat(place, -1))
        for level, looks, layer in zip(levels, templates, self.candidate_evidence, strict=True):
            similarity = features_at(level, candidates) @ looks.mT
            behind = similarity.amax(2, keepdim=True) - similarity
            described = described + layer(
                torch.cat([2 * similarity - 1, _misfit(similarity), 4 * behind], -1)
            )
        return described

    def _refine(
        self,
        levels: list[Level],
        templates: list[Tensor],
        biases: Tensor,
        xy: Tensor,
        guessed: Tensor,
        token: Tensor,
        corner: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """A better position, as a weighted mean of the moves that each template asks for, and the reasons."""
        away = guessed - xy[:, :, None]
        pulls = away * (1 + away.square().sum(-1, keepdim=True) / 100).rsqrt()
        pull = pulls[:, :, 0]
        moves, evidence = [F.pad(pulls, (0, 0, 0, 1))], []
        for level, looks, bias, radius in zip(levels, templates, biases.split(2, -1), RADII, strict=False):
            peak = peak_near(level, xy, looks, radius)
            offset = peak.offset - bias
            # Along an edge the image cannot tell where the point is, so there the neighbours may.
            xx, xy_spread, yy = (peak.spread[:, :, -1] / radius).unbind(-1)
            along = torch.stack(
                [xx * pull[..., 0] + xy_spread * pull[..., 1], xy_spread * pull[..., 0] + yy * pull[..., 1]],
                -1,
            )
            moves += [offset, along[:, :, None]]
            similarity = peak.similarity
            ends = torch.stack([similarity.amax(-1), similarity[..., similarity.shape[-1] // 2]], -1)
            blur = (peak.spread[..., 0] + peak.spread[..., 2] + 0.1).log()
            # Relative to the centre, the patch shows the peak's shape whatever its height.
            shape = (similarity - ends[..., 1:]).flatten(2)
            disputes = _log_length(offset - offset.roll(1, 2))
            evidence += [shape, _misfit(ends).flatten(2), blur, 2 * _log_length(offset) - 1, 2 * disputes - 1]
        place = [_log_length(away) - 1, _edge(guessed, corner)[..., 0], _edge(xy, corner)]
        opinion = token + self.measurement(torch.cat([*evidence, *place], -1))
        opinion = _normed(opinion + self.refinement(_normed(opinion)))
        gain, weights = self.move_head(opinion).split([1, _MOVES], -1)
        move = ((3 * weights).softmax(-1)[..., None] * torch.cat(moves, 2)).sum(2)
        return xy + (1.2 + gain) * move, opinion


def _remember(levels: list[Level], state: State, trust: Tensor, going: Tensor) -> State:
    """Take in how the points look now. For those that are not yet `going`, that is all there is to know."""
    looks = [features_at(level, state.xy[:, :, None]) for level in levels]
    # A feature's soft peak is off centre even in its own frame. Taking that away leaves the motion.
    biases = [
        peak_near(level, state.xy, look, radius).offset
        for level, look, radius in zip(levels, looks, RADII, strict=False)
    ]
    rates = torch.stack([torch.zeros_like(trust), _MEMORY_RATE * trust, torch.ones_like(trust)], 2)
    rates = rates.where(going[..., None], 1)
    return state._replace(
        templates=state.templates + rates * (torch.cat([*looks, *biases], -1) - state.templates)
    )


def _best(candidates: Tensor, scores: Tensor) -> Tensor:
    return candidates.gather(2, scores.argmax(-1)[..., None, None].expand(-1, -1, 1, 2))[:, :, 0]


def _pooled(options: Tensor, scores: Tensor) -> Tensor:
    return (scores.detach().softmax(-1)[..., None] * options).sum(2)


def _normed(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, [int(tokens.shape[-1])])  # ONNX wants a constant


def _misfit(similarity: Tensor) -> Tensor:
    return (1.01 - similarity).log() + 2


def _log_length(vectors: Tensor) -> Tensor:
    return vectors.detach().square().sum(-1).log1p() / 2


def _closeness(vectors: Tensor) -> Tensor:
    return 1 / (1 + vectors.detach().square().sum(-1) / 36)


def _nearness(vectors: Tensor) -> Tensor:
    return torch.cat([_log_length(vectors) - 2, 2 * _closeness(vectors) - 1], -1)


def _limited(step: Tensor) -> Tensor:
    return step.clamp(-_MAX_SPEED, _MAX_SPEED)


def _margin(xy: Tensor, corner: Tensor) -> Tensor:
    """(..., 1): pixels from the image's edge, negative outside it."""
    return torch.minimum(xy + 0.5, corner - 0.5 - xy).amin(-1, keepdim=True)


def _edge(xy: Tensor, corner: Tensor) -> Tensor:
    return 1 - (_margin(xy, corner) / 6).tanh()
