# Settings that several jobs extend. It names no model, so it is not a job itself.
budget: {max_drop: 0.01, min_speedup: 1.2}
retries: 2
step_timeout: 1800
