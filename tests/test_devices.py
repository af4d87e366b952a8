"""The choice of PyTorch's device. No GPU is needed: CUDA's answers and errors are mocked."""

import pytest

from ivec.errors import IvecError
from ivec.parallel import thread_map, using
from ivec.parallel.devices import asked_device, device, on_device, one_thread

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.extra


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count, *, working):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: working)

    return pretend


def test_a_gpu_that_is_counted_but_does_not_work_is_not_used(gpus):
    gpus(1, working=False)
    assert device().type == "cpu"
    with pytest.raises(IvecError, match=r"Choose from: cpu\.$"), on_device("cuda"):
        pass


@pytest.mark.parametrize(("name", "expected"), [(None, "cuda"), ("cpu", "cpu"), ("cuda:1", "cuda:1")])
def test_a_working_gpu_is_the_default(gpus, name, expected):
    gpus(2, working=True)
    with on_device(name):
        assert str(device()) == expected


def test_a_client_passes_the_gpu_on_to_its_workers_and_uses_what_it_has(gpus):
    gpus(0, working=False)
    with using(2), on_device("cuda:1", on_workers=True):
        assert asked_device() == "cuda:1"
        assert list(thread_map(lambda _: device().type, range(2))) == ["cpu", "cpu"]
        with pytest.raises(IvecError, match="no such device"), on_device(asked_device()):  # A worker does this.
            pass
        gpus(2, working=True)
        assert str(device()) == "cuda:1"


def test_a_client_refuses_a_name_that_no_worker_could_have():
    with pytest.raises(IvecError, match="Give cpu, cuda or cuda:N"), on_device("gpu", on_workers=True):
        pass


@pytest.mark.parametrize("block", [lambda: on_device(None), lambda: one_thread(torch.device("cpu"))])
@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA driver error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_running_out_of_gpu_memory_gives_the_cause_and_a_remedy(block, error):
    with pytest.raises(IvecError, match=r"GPU ran out of memory.*--device cpu"), block():
        raise error


def test_other_errors_are_not_blamed_on_memory():
    with pytest.raises(RuntimeError, match="shapes"), on_device(None), one_thread(torch.device("cpu")):
        torch.ones(2, 3) @ torch.ones(2, 3)
