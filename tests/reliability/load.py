"""Runs of mixed shapes, of which some fail early, some late, and some are cancelled."""

import numpy as np

import sardonyx as sx
from samples import normal, parse


def mixed_model():
    graph = """g (int64[n, m] ids, float[k, 1, 1] scale) => (float[n, m, 32] y) {
        x = Gather(table, ids)  h = MatMul(x, w)  t = Transpose <perm = [0, 2, 1]> (h)
        s = MatMul(h, t)  p = Softmax(s)  o = MatMul(p, x)  y = Mul(o, scale) }"""
    return parse(graph, table=normal(50, 32), w=normal(32, 32) / 6)


def mixed_jobs(count):
    generator = np.random.default_rng(0)

    def job(fault):
        ids = generator.integers(50, size=generator.integers(2, [6, 60]))
        ids[-1, -1] += 50 * (fault == "index")
        options = sx.RunOptions()
        options.terminate = fault == "cancelled"
        return {"ids": ids, "scale": normal(len(ids) + (fault == "shape"), 1, 1)}, options

    return [
        job(str(fault)) for fault in generator.choice(["index", "shape", "cancelled"] + ["none"] * 7, count)
    ]


def outcome_of(session, job):
    try:
        return session.run(None, *job)[0].tobytes()
    except sx.Error as error:
        return str(error)
