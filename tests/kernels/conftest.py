import pytest


@pytest.fixture(autouse=True)
def private_kernel_cache(tmp_path, monkeypatch):
    """Keep hundreds of throwaway kernels out of the user's cache."""
    monkeypatch.setenv("GRADLESS_CACHE_DIR", str(tmp_path / "cache"))
