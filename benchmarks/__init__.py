"""Speed, as ratios to peers and to hand-written asm: `python -m benchmarks`."""
