from contextlib import ExitStack
from functools import partial

import pytest
import torch
from torch import nn

from pseudotrack.errors import UsageError
from pseudotrack.networks.precision import autocast, choose_device, choose_dtype, exact_float32, freeze

CPU = torch.device("cpu")


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_is_bfloat16_only_on_a_cpu_that_has_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert choose_dtype("auto", CPU) == dtype
    assert choose_dtype("float16", CPU) == torch.float16


@pytest.mark.parametrize(
    ("capability", "dtype"), [((6, 1), torch.float32), ((7, 5), torch.float16), ((8, 0), torch.bfloat16)]
)
def test_auto_follows_the_gpus_generation(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_dtype("auto", torch.device("cuda")) == dtype


@pytest.mark.parametrize("precision", ["half", 16, ["float32"]])
def test_an_unknown_precision_is_refused(precision):
    with pytest.raises(UsageError, match="Use auto, float32, bfloat16, float16"):
        choose_dtype(precision, CPU)


@pytest.mark.parametrize("device", ["gpu", "meta", "cuda:", "cuda:-1", "cuda:99", 0])
def test_a_device_that_is_not_here_is_refused(device):
    with pytest.raises(UsageError, match="device"):
        choose_device(device)


def test_the_default_device_is_a_gpu_if_there_is_one(monkeypatch):
    for available, kind in ((False, "cpu"), (True, "cuda")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda available=available: available)
        assert choose_device().type == choose_device("auto").type == kind
    assert choose_device(CPU) == choose_device("cpu") == CPU


def test_float32_switches_an_outer_autocast_off():
    square = torch.eye(2)
    with autocast(CPU, torch.bfloat16):
        assert (square @ square).dtype == torch.bfloat16
        with autocast(CPU, torch.float32):
            assert (square @ square).dtype == torch.float32


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
def test_a_frozen_network_computes_the_same_without_gradients(dtype, tolerance):
    torch.manual_seed(0)
    network, maps = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.Dropout()), torch.randn(1, 64, 24, 24)
    expected = network[0](maps)

    result = freeze(network, CPU, dtype)(maps.to(dtype))

    assert not result.requires_grad
    torch.testing.assert_close(result.float(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("own", ["ieee", "tf32"])
def test_exact_float32_lasts_until_the_last_thread_leaves_and_restores_the_callers_setting(request, own):
    convolutions = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, convolutions, "fp32_precision", convolutions.fp32_precision))
    convolutions.fp32_precision = own
    first, second = ExitStack(), ExitStack()
    for thread in (first, second):
        thread.enter_context(exact_float32())
    first.close()
    assert convolutions.fp32_precision == "ieee"
    second.close()
    assert convolutions.fp32_precision == own
