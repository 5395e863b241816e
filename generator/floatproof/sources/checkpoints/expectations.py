"""Holds weights to what the config of their checkpoint says."""

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.convention import INTEGER, Convention, Meaning
from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.claims import Ignored, Said, said_by
from floatproof.sources.checkpoints.config import Config
from floatproof.sources.checkpoints.weight import Flaw, Weight, module_of, role_of

MISMATCH = "config_mismatch"


class Expectations:
    def __init__(self, convention: Convention, config: Config, layers: LayersEntry) -> None:
        entry = convention.entry
        if config.holds(entry.simulated):
            raise InputError("the config says that quantization is only simulated, so there are no codes")
        self.convention, self._config, self._layers = convention, config, layers
        self._ignored = Ignored(convention, config)
        self._covers_linear = config.holds(entry.covers_linear)
        self._said_of_all = [said_by(claim, "", config) for claim in convention.claims]
        # A config with several groups of layers does not say here which of them need one.
        is_mixed = any(len(config.at(place)) > 1 for place in entry.groups)
        self.needs_input_scale = config.holds(entry.needs_input_scale) and not is_mixed

    def said(self, name: str) -> list[Said]:
        found = (
            said_by(claim, name, self._config) if any("{" in place for place in claim.at) else of_all
            for claim, of_all in zip(self.convention.claims, self._said_of_all, strict=True)
        )
        return list(filter(None, found))

    def claimed(self, name: str) -> list[Meaning]:
        return [meaning for one in self.said(name) for meaning in one.allowed]

    def is_said_to_be_quantized(self, weight: Weight) -> bool:
        return bool(self.said(weight.name)) and not self._ignored.may_have(module_of(weight.name))

    def flaw_of_quantized(self, weight: Weight) -> Flaw | None:
        assert isinstance(weight.format, ScaledFormat)
        if self._ignored.has(module_of(weight.name)):
            return Flaw(MISMATCH, "the config lists it as unquantized")
        for one in self.said(weight.name):
            if not one.is_true_of(weight):
                found = f"{weight.format.name}, with scales of {weight.scales}"
                return Flaw(MISMATCH, f"the config says that {one.words}, and the tensors are {found}")
        return None

    def flaw_of_integers(self, parts: Weight) -> Flaw | None:
        """The flaw of integer codes where the config has a float format. Integer formats have wide scales."""
        claimed = self.claimed(parts.name)
        if len(parts.shape) < 2 or INTEGER in claimed or not self.is_said_to_be_quantized(parts):
            return None
        if parts.scales:
            is_named = any(isinstance(meaning, ScaledFormat) for meaning in claimed)
            contradicts = is_named or not parts.scales.is_wide_float
        else:
            contradicts = parts.name.endswith(".weight")
        words = self.said(parts.name)[0].words
        return (
            Flaw(MISMATCH, f"the config says that {words}, and its codes are {parts.codes}")
            if contradicts
            else None
        )

    def of_unquantized(self, weight: Weight, are_others_quantized: bool) -> tuple[Flaw | None, str]:
        """A flaw where a loader would look for its scales, and else perhaps a warning."""
        is_a_matrix = len(weight.shape) == 2 and weight.name.endswith(".weight")
        if not (is_a_matrix and self.is_said_to_be_quantized(weight)):
            return None, ""
        is_linear = role_of(weight.name) in self._layers.linear
        is_named = self.said(weight.name) != self.said("")
        if is_named or (is_linear and (self._covers_linear or not are_others_quantized)):
            return Flaw(MISMATCH, f"the config says that it is quantized, and it is {weight.codes}"), ""
        if is_linear and not weight.name.endswith("lm_head.weight"):
            return None, "it is not quantized, although the config does not exempt it"
        return None, ""
