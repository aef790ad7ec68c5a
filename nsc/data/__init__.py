"""Facts and queries from samples, text files, tables and graphs, as integer columns."""

from nsc.data.dataset import Dataset
from nsc.data.samples import Sample

__all__ = ["Dataset", "Sample"]
