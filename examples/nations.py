"""Predict relations between nations from a product of three embeddings.

The data is by Rummel, in the form of Kemp et al. (2006). The folder holds queries.txt as it comes
with PyNeuraLogic (Zahradník and Šír, MIT). Its examples.txt is not read: the facts there give
many of the answers away.
"""

import argparse
from pathlib import Path

import numpy as np

import nsc
from nsc import C, R, V


def main(folder: Path, seed: int = 0, epochs: int = 300) -> float:
    folder = folder / "nations" if (folder / "nations").is_dir() else folder
    data = nsc.Dataset.from_files(queries=folder / "queries.txt")

    template = nsc.Template()
    for position, table in enumerate([R.source, R.relation, R.target]):
        template += [table(C(name))[8,] for name in data.vocabulary(R.predict / 3, position)]
    total = R.predict(V.X, V.R, V.Y)[[[1] * 8]].fixed()  # a row of ones adds the elements up
    template += total <= R.source(V.X) * R.relation(V.R) * R.target(V.Y)

    model = nsc.compile(template, initializer=nsc.init.Normal(std=1), seed=seed)
    ground = model.ground(data, missing="mask")  # no rule gives predict(Nation, Attribute)
    triples = ground[ground.mask]
    train, test = triples[np.arange(len(triples)) % 5 > 0], triples[::5]
    nsc.fit(model, train, loss="bce", epochs=epochs, lr=0.03)

    accuracy = nsc.evaluate(model, test, "accuracy", loss="bce")["accuracy"]
    print(f"test accuracy: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder nations, or its parent")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=300)
    main(**vars(parser.parse_args()))
