"""Forecast the yearly number of sunspots: a quadratic of the last three years, by least squares.

The counts for 1700 to 2008 are from the US National Geophysical Data Center (public domain), as
statsmodels ships them. The folder holds sunspots.csv (year, sunspots).
"""

import argparse
from pathlib import Path

import pandas as pd
import torch

import nsc
from nsc.modules import HONU


def main(folder: Path, seed: int = 0, plot: Path | None = None) -> float:
    folder = folder / "sunspots" if (folder / "sunspots").is_dir() else folder
    years = pd.read_csv(folder / "sunspots.csv")
    years["hundreds"] = years.sunspots / 100
    asked = years[3:]

    data = nsc.Dataset()
    data.add_sequence("spots", years, time="year", values="hundreds")
    data.add_queries("forecast", asked, step_of="spots", target="hundreds")

    template = nsc.Template(HONU(1, 2, "forecast", "spots", lags=3, arity=0))
    model = nsc.compile(template, dtype=torch.float64, seed=seed)
    ground, early = model.ground(data), asked.year <= 1920
    train, test = ground[early], ground[~early]
    nsc.fit_least_squares(model, train)

    error = 100 * nsc.evaluate(model, test, "rmse")["rmse"]
    print(nsc.polynomial(model))
    print(f"test RMSE: {error:.3f}")
    if plot:
        years.loc[asked.index[~early], "forecast"] = [100 * y for y in model.predict(test)]
        axes = years.tail(130).plot(x="year", y=["sunspots", "forecast"], figsize=(9, 4))
        axes.set(title="Sunspots, a year ahead", ylabel="sunspot number")
        axes.figure.savefig(plot, bbox_inches="tight")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder sunspots, or its parent")
    parser.add_argument("--seed", type=int, default=0, help="the exact fit does not depend on it")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the forecast")
    main(**vars(parser.parse_args()))
