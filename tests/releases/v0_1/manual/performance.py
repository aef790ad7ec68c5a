"""The program of docs/performance.md in release 0.1."""

import torch

import nsc

template = nsc.Template.parse("h(X) :- {8,2} x(Y), *edge(Y, X). [aggregation=sum]")
nodes = {"node": ["a", "b", "c"], "u": [1.0, 0.0, 2.0], "v": [0.5, 1.0, 3.0]}
data = nsc.Dataset()
data.add_facts("x", nodes, terms=["node"], values=["u", "v"])
data.add_facts("edge", {"from": list("abcab"), "to": list("bcaca")}, terms=["from", "to"])
data.add_queries("h", nodes, terms=["node"])

model = nsc.compile(template, seed=0)
ground = model.ground(data)
print(model.program(ground, optimised=False))
print(model.program(ground))

for passes in (False, ["fuse_sums", "fuse_gathers"]):
    plain = nsc.compile(template, seed=0, passes=passes)
    torch.testing.assert_close(plain(plain.ground(data)), model(ground))
