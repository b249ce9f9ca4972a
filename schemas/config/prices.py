"""What hardware costs. A run keeps the prices that held when it was made."""

from typing import Annotated

from pydantic import Field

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
        named = [name for name in self.gpu_models if f" {model_key(name)} " in f" {model_key(model)} "]
        return self.gpu_models[max(named, key=len)] if named else self.gpu
