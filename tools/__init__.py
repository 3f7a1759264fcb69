"""The benchmarks, the fault harness and the fuzzer. The wheel has none of them."""
