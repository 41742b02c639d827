"""One Prefect task per step. Each takes a store and a job, then the step's own arguments."""

import quantmill.steps.calibrate
import quantmill.steps.check
import quantmill.steps.evaluate
import quantmill.steps.load
import quantmill.steps.measure
import quantmill.steps.publish
import quantmill.steps.report
import quantmill.steps.rewrite
import quantmill.steps.search
import quantmill.steps.validate_overrides
from quantmill.tasks.policy import step_task

load = step_task(quantmill.steps.load.load)
check = step_task(quantmill.steps.check.check)
calibrate = step_task(quantmill.steps.calibrate.calibrate)
validate_overrides = step_task(quantmill.steps.validate_overrides.validate_overrides)
search = step_task(quantmill.steps.search.search)
rewrite = step_task(quantmill.steps.rewrite.rewrite)
evaluate = step_task(quantmill.steps.evaluate.evaluate)
measure = step_task(quantmill.steps.measure.measure)
report = step_task(quantmill.steps.report.report, cached=False)
publish = step_task(quantmill.steps.publish.publish, cached=False)
track = step_task(quantmill.steps.publish.track, cached=False)
