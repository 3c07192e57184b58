import pytest
import torch
from torch import nn

from pseudotrack.student.optim import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(8, 32), (32, 8)])
def test_singular_values_come_near_one_and_directions_are_kept(shape):
    matrix = 50 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_its_basis = left.T @ orthogonalised(matrix) @ right.T
    assert ((in_its_basis.diag() > 0.6) & (in_its_basis.diag() < 1.25)).all()
    torch.testing.assert_close(in_its_basis, in_its_basis.diag().diag(), atol=1e-4, rtol=0)


def test_a_head_follows_adam():
    torch.manual_seed(0)
    ours, theirs = (nn.ModuleDict({"head": nn.Linear(3, 2)}) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    muon, adam = Muon(ours, 0, ["head"]), torch.optim.Adam(theirs.parameters(), 0.1, (0.9, 0.99))
    muon.param_groups[1]["lr"] = 0.1
    for inputs in torch.randn(4, 5, 3):
        for network, optimiser in ((ours, muon), (theirs, adam)):
            optimiser.zero_grad()
            network.head(inputs).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
