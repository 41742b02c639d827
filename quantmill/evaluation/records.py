"""What checking, evaluating and timing found. Importing this is cheap."""

from quantmill.config.base import Record
from quantmill.config.metrics import Kind


class OutputReading(Record):
    """How one output is read."""

    name: str
    kind: Kind
    also: tuple[Kind, ...] = ()  # what else it may be; it is held to those limits too
    stated: bool = False  # the job gives its kind
    axis: int = -1  # of the classes, features or columns; negative
    token_axis: int | None = None  # the axis that the padding mask applies to
    positions: tuple[int, ...] = ()  # negative axes that follow an input's length
    single_column: bool = False
    probabilities: bool = False  # it has been through a softmax or a sigmoid already
    decisive: bool = False  # scores that mostly lie near 0 or 1
    pooled: bool = False  # a vector for each token or patch, which together are the embedding
    vocabulary: bool = False  # too many classes to hold each to its own decisions
    exclusive: bool = False  # its columns are classes of which one holds, and so are no tags

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return self.kind, *self.also


class MetricReading(Record):
    name: str
    output: OutputReading
    classes: int = 0  # how many there are, if labels number them


class Survey(Record):
    """What a few rows through the float model show about a job."""

    outputs: tuple[OutputReading, ...]
    metrics: tuple[MetricReading, ...]  # the built-in ones, stated or inferred
    batch_size: int
    output_bytes: int  # of one row
    states: dict[str, str]  # the outputs that are fed back, and the inputs that take them
    states_grow: bool  # as a cache of keys and values does


class Checked(Record):
    """A job that can run."""

    samples: int = 0  # held out for the gate
    metrics: tuple[str, ...] = ()
    outputs: tuple[OutputReading, ...] = ()


class Kept(Record):
    """The share of some of float's decisions that a model makes too."""

    what: str
    share: float
    at_most: float  # the highest share that so few rows leave likely; the gate judges this


class Drift(Record):
    """How far one output lies from float's. A figure that does not suit its kind is None.

    SQNR and cosine distance are relative to how the output varies between samples.
    """

    output: OutputReading
    condition: str = ""  # under which it was served, such as "in batches"
    few_rows: bool = False  # it rests on a dozen texts or so
    sqnr_db: float | None = None
    column_sqnr_db: float | None = None  # of the column that suffers most
    ordinary_sqnr_db: float | None = None  # without the tenth of the values that lie furthest out
    kl: float | None = None
    kl_error: float = 0  # its standard error
    agreement: float | None = None  # of the top class, or of labels
    cosine_distance: float | None = None
    row_sqnr_db: float | None = None  # of the rows that suffer most, as are the next two
    row_kl: float | None = None
    row_cosine_distance: float | None = None
    decisions: Kept | None = None  # of the class or tag that suffers most
    neighbours: Kept | None = None
    non_finite: bool = False  # it and float's are not finite in the same places
    reshaped: float = 0  # the share of runs in which its shape is not float's


class Interval(Record):
    """An estimate with its 95% confidence interval."""

    estimate: float
    low: float
    high: float


class MetricResult(Record):
    name: str
    higher_is_better: bool
    outputs: tuple[str, ...]  # those that it reads
    baseline: float
    value: float
    loss: Interval  # in the metric's unit, positive when worse; paired over the same rows
    hooked: bool = False  # the user's function computes it

    @property
    def drop(self) -> Interval:
        """The loss as a fraction of float's value."""

        def relative(loss: float) -> float:
            if self.baseline:
                return loss / abs(self.baseline)
            return loss * float("inf") if loss else 0.0

        return Interval(**{end: relative(loss) for end, loss in self.loss})


class Evaluation(Record):
    samples: int
    drifts: tuple[Drift, ...]
    metrics: tuple[MetricResult, ...] = ()
    served: tuple[Drift, ...] = ()  # under each condition that applies
    exact_kernels: bool = False  # this CPU saturates, so session.x64quantprecision was set
    shared_noise: bool = False  # both models' random operators were given the same numbers


class Latency(Record):
    p50_ms: float
    p95_ms: float
    speedup: Interval  # over float, paired turn by turn
    runs: int


class Setup(Record):
    """Latencies under one combination of settings."""

    provider: str
    threads: int
    shapes: dict[str, tuple[int, ...]]
    baseline: Latency
    models: dict[str, Latency]
    errors: dict[str, str]  # of the models that could not be timed


class Timings(Record):
    setups: tuple[Setup, ...]  # none if there was nothing to feed
    host: str
    cpu: str
    measured_at: str
    was_busy: bool = False  # so one thread was timed in place of several


class NodeTime(Record):
    """One kernel of the graph that onnxruntime really runs."""

    name: str
    op_type: str
    ms: float
    integer: bool
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
