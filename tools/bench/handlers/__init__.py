"""Reply handlers stream at a fixed rate, and tabs time each token. See docs/performance.md."""
