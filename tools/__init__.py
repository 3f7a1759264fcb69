"""The benchmarks, the fault runs and the fuzzer. None of them ships in the wheel."""
