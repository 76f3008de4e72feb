"""What the input left open, gathered as the answers are given."""


class Assumptions(list[str]):
    def note(self, assumption: str) -> None:
        if assumption not in self:
            self.append(assumption)
