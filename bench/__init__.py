"""Foldline's benchmarks. Run them with `cargo xtask bench`."""
