"""The ways in which a study stops early and can be resumed."""


class HaltError(Exception):
    """The machine or the set-up is at fault, and no run is to blame."""


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
