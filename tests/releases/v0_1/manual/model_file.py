"""The program of docs/model-file.md in release 0.1."""

import torch

import nsc

model = nsc.compile(nsc.Template.parse("y(X) :- $w={1,2} x(X)."))
model.save("model.safetensors")

loaded = nsc.load("model.safetensors")
assert torch.equal(loaded.weights["w"], model.weights["w"])

from nsc import F, R, V

nsc.compile(nsc.Template(R.y(V.X) <= F.module(torch.nn.Linear(2, 1))(R.x(V.X)))).save("mixed")
mixed = nsc.load("mixed", modules=[torch.nn.Linear(2, 1)])

from safetensors.numpy import load_file

tensors = load_file("model.safetensors")
assert tensors["template"].tobytes().decode() == str(model.template)
assert tensors["weight/w"].shape == (1, 2)
