"""The papers' benchmarks and reports. Only the launchers import them."""
