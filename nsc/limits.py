"""Bounds on what one input may cost, checked before the memory is taken."""

from dataclasses import dataclass, fields

from nsc.errors import ArgumentError, LimitError, Span


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Pass one as `limits=` to raise or lower any of these."""

    groundings_per_rule: int = 50_000_000
    groundings: int = 200_000_000
    weight_size: int = 250_000_000
    monomials: int = 5_000_000
    nesting: int = 100
    import_depth: int = 32

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, float) and value.is_integer():  # such as 1e9
                object.__setattr__(self, field.name, value := int(value))
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise ArgumentError(f"limit {field.name} must be a positive integer, not {value!r}")

    def check(self, name: str, count: int, subject: str, at: Span | None = None) -> None:
        """Refuse a `count` above the limit `name`. `subject` has a `{}` where the count goes."""
        limit = getattr(self, name)
        if count > limit:
            before, _, after = subject.rpartition("{}")
            raise LimitError(
                f"{before}{count:,}{after}, above the limit of {limit:,}",
                at,
                hint=f"if that is intended, pass limits=nsc.Limits({name}=...)",
            )
