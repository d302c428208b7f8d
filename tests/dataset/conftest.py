from tests.bc.conftest import ntt, ntt_policy, ntt_split, run, split  # noqa: F401
