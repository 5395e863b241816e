"""Holds weights to what the config of their checkpoint says."""

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.convention import Convention, Meaning
from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.claims import Ignored, Said, said_of
from floatproof.sources.checkpoints.config import Config
from floatproof.sources.checkpoints.weight import Flaw, Weight

MISMATCH = "config_mismatch"


class Expectations:
    def __init__(self, convention: Convention, config: Config, layers: LayersEntry) -> None:
        entry = convention.entry
        if config.holds(entry.simulated):
            raise InputError("the config says that quantization is only simulated, so there are no codes")
        self.convention, self._config, self._layers = convention, config, layers
        self._ignored = Ignored(convention, config)
        self._covers_linear = config.holds(entry.covers_linear)
        self._said_of_all = self.said("")
        # A config with several groups of layers does not say here which of them need one.
        is_mixed = len(config.at("quantization_config/config_groups/*")) > 1
        self.needs_input_scale = config.holds(entry.needs_input_scale) and not is_mixed

    def said(self, name: str) -> list[Said]:
        return said_of(name, self.convention, self._config)

    def claimed(self, name: str) -> list[Meaning]:
        return [meaning for one in self.said(name) for meaning in one.allowed]

    def is_said_to_be_quantized(self, weight: Weight) -> bool:
        return bool(self.said(weight.name)) and not self._ignored.may_have(_layer(weight))

    def flaw_of_quantized(self, weight: Weight) -> Flaw | None:
        assert isinstance(weight.format, ScaledFormat)
        if self._ignored.has(_layer(weight)):
            return Flaw(MISMATCH, "the config lists it as unquantized")
        for one in self.said(weight.name):
            if not one.is_true_of(weight):
                found = f"{weight.format.name}, with scales of {weight.scales}"
                return Flaw(MISMATCH, f"the config says that {one.words}, and the tensors are {found}")
        return None

    def of_unquantized(self, weight: Weight, are_others_quantized: bool) -> tuple[Flaw | None, str]:
        """A flaw where a loader would look for its scales, and else perhaps a warning."""
        is_a_matrix = len(weight.shape) == 2 and weight.name.endswith(".weight")
        if not (is_a_matrix and self.is_said_to_be_quantized(weight)):
            return None, ""
        is_linear = _layer(weight).rpartition(".")[2] in self._layers.linear
        is_named = self.said(weight.name) != self._said_of_all
        if is_named or (is_linear and (self._covers_linear or not are_others_quantized)):
            return Flaw(MISMATCH, f"the config says that it is quantized, and it is {weight.codes}"), ""
        if is_linear and not weight.name.endswith("lm_head.weight"):
            return None, "it is not quantized, although the config does not exempt it"
        return None, ""


def _layer(weight: Weight) -> str:
    return weight.name.removesuffix(".weight")
