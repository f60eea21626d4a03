import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # these networks are too small to gain from more
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
