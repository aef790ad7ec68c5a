"""Forecast a year of turnover in 20 retail sectors, by one polynomial of five earlier months.

The monthly figures are for the Australian Capital Territory, as selva86/datasets has them. The
folder holds retail.csv: a month, day first, and a column for each sector.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import nsc
from nsc.modules import HONU

YEAR, LAGS = 12, [1, 2, 3, 12, 13]


def main(folder: Path, plot: Path | None = None) -> list[float]:
    folder = folder / "retail" if (folder / "retail").is_dir() else folder
    turnover = pd.read_csv(folder / "retail.csv", index_col=0, parse_dates=True, dayfirst=True)
    past, actual = turnover[:-YEAR], turnover[-YEAR:].to_numpy()
    growth = 10 * np.log(past).diff(YEAR)[YEAR:]  # over the same month of the year before
    rows = growth.melt(var_name="sector", value_name="growth", ignore_index=False).reset_index()

    data = nsc.Dataset().add_sequence("x", rows, key="sector", time="month", values="growth")
    asked = rows[rows.month >= growth.index[max(LAGS)]]
    data.add_queries("next", asked, terms="sector", step_of="x", target="growth")

    errors, naive_error = [], past.diff(YEAR).abs().mean().to_numpy()
    for order in (1, 2):
        template = nsc.Template(HONU(1, order, "next", "x", lags=LAGS))
        model = nsc.compile(template, dtype=torch.float64)
        nsc.fit_least_squares(model, model.ground(data))
        future = nsc.forecast(model, data, "next", feeds="x", steps=YEAR)

        forecast = past[-YEAR:].to_numpy() * np.exp(future.numpy().reshape(-1, YEAR).T / 10)
        errors.append(np.mean(np.abs(forecast - actual) / naive_error))
        print(f"test MASE, order {order}: {errors[-1]:.3f}")
    if plot:
        figure = future.plot(turnover.columns[2::5], history=4 * YEAR)
        figure.supylabel("growth over a year: 10 times the log of the ratio", fontsize="medium")
        figure.savefig(plot, dpi=90)
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder retail, or its parent")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw some of the forecasts")
    main(**vars(parser.parse_args()))
