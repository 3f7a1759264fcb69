"""The benchmarks, the fault harness, the fuzzer and the docs' generator. None is in the wheel."""
