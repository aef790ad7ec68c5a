"""The training loop of releases 0.7 and 0.8."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nsc.compat.core import BuiltDataset, Model, Settings


def get_evaluator(template: Model, settings: Settings | None = None) -> Evaluator:
    return Evaluator(template, settings)


def get_neuralogic_layer() -> type[Model]:
    """The class of what `Template.build` returns."""
    from nsc.compat.core.model import NeuraLogic

    return NeuraLogic


class Evaluator:
    def __init__(self, template: Model, settings: Settings | None = None) -> None:
        self.model = self.neuralogic_model = template._built_apart(settings)
        self.settings = self.model._built.settings

    def build_dataset(self, dataset: Any, **options: Any) -> BuiltDataset | list[Any]:
        return (
            dataset if isinstance(dataset, list) else self.model.build_dataset(dataset, **options)
        )

    def train(self, dataset: Any, *, generator: bool = True, epochs: int | None = None) -> Any:
        """(sum of errors, number of queries): one per epoch as they run, or only the last."""
        network, chosen = self.model._built, self.model._select(dataset)
        count = self.settings.epochs if epochs is None else epochs

        def run(epochs: int) -> tuple[float, int]:
            return sum(error for _, _, error in network.train(chosen, epochs)), len(chosen.samples)

        return (run(1) for _ in range(count)) if generator else run(count)

    def test(
        self, dataset: Any, *, generator: bool = True, batch_size: int = 1
    ) -> Iterator[Any] | list[Any]:
        """The output of each query."""
        outputs = self.model._built.outputs(self.model._select(dataset).samples)
        return (output for output in outputs) if generator else outputs

    def state_dict(self) -> dict[str, dict[int, Any]]:
        return self.model.state_dict()

    parameters = state_dict

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state_dict)

    def reset_parameters(self) -> None:
        self.model.reset_parameters()

    def draw(self, *arguments: Any, **options: Any) -> Any:
        return self.model.draw(*arguments, **options)
