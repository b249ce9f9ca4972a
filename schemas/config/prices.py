"""What hardware costs. A run, and a fleet's day, keep the prices that they landed with."""

from datetime import date
from typing import Annotated

from pydantic import Field

from gpulake.base.times import to_datetime
from gpulake.schemas.fields import Model, Text
from gpulake.schemas.gpu.nvidia.mig import model_key


class Prices(Model):
    """What an hour costs, in any one currency."""

    cpu: float | None = Field(None, gt=0, description="The price of a core.")
    memory: float | None = Field(None, gt=0, description="The price of a GiB of memory.")
    gpu: float | None = Field(None, gt=0, description="The price of a whole GPU.")
    gpu_models: dict[Text, Annotated[float, Field(gt=0)]] = Field(
        {}, description="Prices in place of `gpu`, by a model's name or a word of it, such as `H100`."
    )

    def of_gpu(self, model: str | None) -> float | None:
        name = self.name_for(model)
        return self.gpu_models[name] if name else self.gpu

    def name_for(self, model: str | None) -> str | None:
        """The key of `gpu_models` that fits it best."""
        named = [name for name in self.gpu_models if f" {model_key(name)} " in f" {model_key(model)} "]
        return max(reversed(named), key=len, default=None)


class PriceOverride(Prices):
    """Prices for one cluster, or from one day on. Those that it leaves out stay as they are."""

    cluster: Text | None = Field(None, description="The cluster that they are for. By default, all.")
    since: date | None = Field(
        None, description="The first UTC day that they are for. They also apply to days that have landed."
    )


class PriceList(Prices):
    """What an hour costs, in any one currency."""

    overrides: list[PriceOverride] = Field([], description="A cluster's own come before others, and later ones first.")

    def at(self, cluster: str, time: int) -> Prices:
        amounts, models = self.model_dump(exclude={"overrides", "gpu_models"}), dict(self.gpu_models)
        for override in self._overrides_at(cluster, time):
            amounts |= override.model_dump(include={*amounts}, exclude_none=True)
            models |= override.gpu_models
        return Prices(**amounts, gpu_models=models)

    def of_gpu_on_day(self, cluster: str, day: int, model: str | None, landed: float | None) -> float | None:
        """The price that a day has `landed` with gives way only to one that is dated."""
        prices = self.at(cluster, day)
        name = prices.name_for(model)
        givers = [own for own in self._overrides_at(cluster, day) if (name in own.gpu_models if name else own.gpu)]
        is_dated = bool(givers and givers[-1].since)
        return prices.of_gpu(model) if is_dated or landed is None else landed

    def _overrides_at(self, cluster: str, time: int) -> list[PriceOverride]:
        """The one that counts most comes last."""
        day = to_datetime(time).date()
        fitting = (own for own in self.overrides if own.cluster in (None, cluster) and (own.since or day) <= day)
        return sorted(fitting, key=lambda own: (own.cluster is not None, own.since or date.min))
