"""Each suite measures one group of targets: `run(contest, model)` returns its Findings."""
