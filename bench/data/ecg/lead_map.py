"""Pairs a model's leads with those that have other names in the data, as `--lead-map ECG=MLII` asks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.leads import Lead, find_lead, lead_key
from nas1d.bench.data.readers.names import listed
from nas1d.strategies.core.errors import InputError


@dataclass(frozen=True)
class LeadMap:
    """Holds pairs of names: a lead of the model, and then the lead of the data that stands for it."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, value: object) -> "LeadMap":
        """Return the pairs in a mapping, or in a text such as "I=MLI,II=MLII". Raise ValueError for another form."""
        items = value.items() if isinstance(value, Mapping) else (item.split("=") for item in str(value).split(","))
        pairs = [[str(name).strip() for name in item] for item in items]
        if not all(len(pair) == 2 and all(pair) for pair in pairs):
            raise ValueError("expected the model's lead, = and the record's lead, as in ECG=MLII or I=ch1,II=ch2")
        if len({lead_key(ours) for ours, _ in pairs}) < len(pairs):
            raise ValueError("name each of the model's leads once")
        return cls(tuple((ours, theirs) for ours, theirs in pairs))

    def data_names(self, model_names: Sequence[str]) -> tuple[str, ...]:
        """Return what the data calls each of the model's leads."""
        keys = list(map(lead_key, model_names))
        names = list(model_names)
        for ours, theirs in self.pairs:
            if lead_key(ours) not in keys:
                known = f"it takes {listed(model_names, 12)}" if model_names else "its leads have no names"
                raise InputError(f"--lead-map: the model has no {ours} ({known}); the model's name goes before the =")
            names[keys.index(lead_key(ours))] = theirs
        if self.pairs and len(set(map(lead_key, names))) < len(names):
            raise InputError(f"--lead-map gives the model {listed(names, 12)}; give it each of these only once")
        return tuple(names)

    def for_records(self, config: PreprocessingConfig) -> PreprocessingConfig:
        """Return a model's config with its leads as the records name them."""
        return replace(config, leads=self.data_names(config.leads))

    def model_names(self, names: Sequence[str], model_names: Sequence[str]) -> tuple[str, ...]:
        """Return the data's names of leads, with the model's in place of those that are paired."""
        ours = dict(zip(map(lead_key, self.data_names(model_names)), model_names, strict=True))
        paired = {lead_key(theirs) for _, theirs in self.pairs}
        return tuple(ours[lead_key(name)] if lead_key(name) in paired else name for name in names)


def lead_advice(wanted: Sequence[str], leads: Mapping[str, Lead]) -> str:
    """Return what to add to the message about a record that lacks one of the wanted leads, or an empty text."""
    if not leads or all(find_lead(leads, lead_key(name)) for name in wanted):
        return ""
    return f" (it has {listed((lead.name for lead in leads.values()), 12)}; pair them with --lead-map MODEL'S=RECORD'S)"
