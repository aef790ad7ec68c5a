"""Forecast chickenpox in Hungary's 20 counties: a graph convolution into a GRU per county.

The data is by Rozemberczki, Scherer, Kiss, Sarkar and Ferenci (2021), as found in
benedekrozemberczki/pytorch_geometric_temporal (MIT). The folder holds signal.csv (week, county,
value: the standardised change in cases) and edges.csv (source, target: neighbouring counties).
"""

import argparse
from pathlib import Path

import pandas as pd

import nsc
from nsc import F, R, V
from nsc.modules import GRU, GCNConv, Linear

WINDOW = 4  # weeks that a forecast reads
shift, gt = R.special.shift, R.special.gt


def main(folder: Path, seed: int = 0, epochs: int = 100, plot: Path | None = None) -> float:
    folder = folder / "chickenpox" if (folder / "chickenpox").is_dir() else folder
    signal = pd.read_csv(folder / "signal.csv")
    asked = signal[signal.week >= WINDOW]

    data = nsc.Dataset()
    data.add_sequence("signal", signal, key="county", time="week", values="value")
    data.add_facts("border", folder / "edges.csv", terms=["source", "target"])
    data.add_queries("forecast", asked, terms="county", step_of="signal", target="value")

    template = nsc.Template()
    template += GCNConv(1, 4, "near", "signal", "border", "tanh", arity=1, node_term=0, bias=True)
    template += R.week(V.C, V.T) <= F.concat(R.signal(V.C, V.T), R.near(V.C, V.T))
    template += R.due(V.W) <= (R._signal(V.C, V.T), shift(V.T, 1, V.W), gt(V.W, WINDOW))
    for step in range(1, WINDOW + 1):  # the weeks before W become steps 1 to 4 of its window
        earlier = shift(V.T, WINDOW + 1 - step, V.W)
        template += R.window(V.C, V.W, step) <= (R.week(V.C, V.T), earlier, R._due(V.W))
    template += GRU(5, 8, "h", "window", arity=2, bias=True, final="state")
    template += Linear(8, 1, "forecast", "state", arity=2, bias=True)

    as_in_torch = nsc.init.Uniform(scale=2 / 8**0.5)
    model = nsc.compile(template, backend="native", initializer=as_in_torch, seed=seed)
    ground, early = model.ground(data), asked.week < WINDOW + asked.week.nunique() // 5
    train, test = ground[early], ground[~early]
    nsc.fit(model, train, loss="mse", epochs=epochs, lr=0.01)

    error = nsc.evaluate(model, test, loss="mse")["loss"]
    print(f"test MSE: {error:.3f}")
    if plot:
        results = asked[~early].assign(forecast=model.predict(test).tolist())
        county = results.county.iloc[0]
        last_two_years = results[results.county == county].tail(104)
        axes = last_two_years.plot(x="week", y=["value", "forecast"], figsize=(9, 4))
        axes.set(title=f"Chickenpox in {county}, a week ahead", ylabel="standardised change")
        axes.figure.savefig(plot, bbox_inches="tight")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder chickenpox, or its parent")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the forecast")
    main(**vars(parser.parse_args()))
