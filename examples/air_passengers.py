"""Forecast airline passengers: a quadratic of the months 1, 12 and 13 back, by least squares.

The monthly totals for 1949 to 1960, in thousands, are Box and Jenkins' series G, as sktime ships
it. The folder holds air_passengers.csv (Date, Passengers).
"""

import argparse
from pathlib import Path

import pandas as pd
import torch

import nsc
from nsc.modules import HONU


def main(folder: Path, seed: int = 0, plot: Path | None = None) -> float:
    folder = folder / "air_passengers" if (folder / "air_passengers").is_dir() else folder
    months = pd.read_csv(folder / "air_passengers.csv", parse_dates=["Date"])
    months["hundreds"] = months.Passengers / 100

    data = nsc.Dataset()
    data.add_sequence("flown", months, time="Date", values="hundreds")
    data.add_queries("forecast", months[13:], step_of="flown", target="hundreds")

    template = nsc.Template(HONU(1, 2, "forecast", "flown", lags=[1, 12, 13], arity=0))
    model = nsc.compile(template, dtype=torch.float64, seed=seed)
    ground = model.ground(data)
    train, test = ground[:-24], ground[-24:]
    nsc.fit_least_squares(model, train)

    error = 100 * nsc.evaluate(model, test, "rmse")["rmse"]
    print(nsc.polynomial(model))
    print(f"test RMSE: {error:.3f}")
    if plot:
        months.loc[months.index[-24:], "forecast"] = [100 * y for y in model.predict(test)]
        axes = months.tail(72).plot(x="Date", y=["Passengers", "forecast"], figsize=(9, 4))
        axes.set(title="Airline passengers, a month ahead", ylabel="thousands")
        axes.figure.savefig(plot, bbox_inches="tight")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder air_passengers, or its parent")
    parser.add_argument("--seed", type=int, default=0, help="the exact fit does not depend on it")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the forecast")
    main(**vars(parser.parse_args()))
