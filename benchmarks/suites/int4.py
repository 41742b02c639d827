"""`weights-int4` beside onnxruntime's MatMulNBits quantizer, on the same blocks and layers."""

import onnx

from benchmarks.comparison import Comparison
from benchmarks.findings import Check, Findings, ratio
from benchmarks.jobs import job_of
from benchmarks.peers import INT4_BLOCK


def four_bit_layers(entry):
    if not entry.ok:
        return None
    nodes = onnx.load(entry.path, load_external_data=False).graph.node
    bits = [
        a.i for n in nodes if n.op_type == "MatMulNBits" for a in n.attribute if a.name == "bits"
    ]
    return bits.count(4)


def run(contest, model):
    recipe = {"base": "weights-int4", "block_size": INT4_BLOCK, "embeddings": False}
    job = job_of(model, contest.data)
    ours = contest.ours(model.name, "int4", job, recipe=recipe, check=False)
    peer = contest.peer(model, "ort-int4")
    comparison = Comparison(contest, model, [ours, peer])
    comparison.latencies([ours.name, peer.name])
    drops = [comparison.figure(entry.name, "drop") for entry in (ours, peer)]
    checks = [
        Check("perplexity increase / ORT's", ratio(*drops), "≤", 0.5),
        Check("4-bit layers / ORT's", ratio(four_bit_layers(ours), four_bit_layers(peer)), "≥", 1),
    ]
    return Findings(comparison.rows(), checks)
