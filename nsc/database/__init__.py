"""Tables with keys, times and links: as facts, and as the rules that learn from those."""

from nsc.database.database import Database

__all__ = ["Database"]
