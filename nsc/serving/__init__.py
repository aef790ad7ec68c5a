"""A trained model at work: answers as events arrive, and forecasts."""

from nsc.serving.forecasting import closed_loop, forecast
from nsc.serving.predictor import Predictor

__all__ = ["Predictor", "closed_loop", "forecast"]
