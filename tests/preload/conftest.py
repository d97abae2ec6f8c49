import ctypes.util

import pytest

pytest.register_assert_rewrite("preload_harness")

from preload_harness import GLIBC, Launcher, Scenarios  # noqa: E402

PEERS = {"jemalloc": "jemalloc", "tcmalloc": "tcmalloc_minimal", "mimalloc": "mimalloc"}


@pytest.fixture(scope="session")
def launcher(trimtab_command):
    return Launcher(trimtab_command)


@pytest.fixture(scope="session")
def passing(build_dir):
    """The environment for an allocator beneath, to which the heap leaves no large block."""
    return {"LD_PRELOAD": str(build_dir / "lib/libpreload_passing.so")}


@pytest.fixture(scope="session")
def scenarios(launcher, build_dir, passing):
    """The heap takes every large block here, so that each scenario puts its pages to the test."""
    return Scenarios(launcher, build_dir / "bin/preload_scenarios", passing)


@pytest.fixture(scope="session")
def over_glibc(launcher, build_dir):
    """As programs usually run. The heap leaves glibc the blocks that it serves as well."""
    return Scenarios(launcher, build_dir / "bin/preload_scenarios", GLIBC)


@pytest.fixture(scope="session")
def preload_library(build_dir):
    return build_dir / "lib/libtrimtab_preload.so"


@pytest.fixture(scope="session", params=["glibc", *PEERS])
def beneath(request):
    """The environment that makes each allocator the one that was there."""
    if request.param == "glibc":
        return GLIBC
    library = ctypes.util.find_library(PEERS[request.param])
    if library is None:
        pytest.skip(f"{request.param} is not installed")
    return {"LD_PRELOAD": library}
