"""Plans `frugal`'s search when the rows are many, but come from so few subjects that one validation part is noise."""

from nas1d.strategies.frugal.few_rows import FewRows


class FewSubjects(FewRows):
    """Cross-validates over the subjects, and refits. Its trainings are short, since longer ones learn the subjects."""

    min_full_epochs, min_full_steps = 8, 1_000
    min_fold_share = 0.5
