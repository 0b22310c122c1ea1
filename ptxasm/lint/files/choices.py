"""Reading a statement once for each way in which the conditions around it can fall."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress

from ptxasm import limits
from ptxasm.lint.files.sites import InlineAsm, Skip


class Impossible(Exception):
    """With these choices, the program never gets to the statement."""


class Unknown(Exception):
    """Only running the program, or the preprocessor with all its headers, would tell."""


class Choices:
    """One reading's answers to the questions that the source leaves open."""

    def __init__(self, known: Mapping[Hashable, int], first: list[int]) -> None:
        self._known, self._first = dict(known), iter(first)
        self.made: dict[Hashable, int] = {}
        self.counts: list[int] = []

    def choose(self, question: Hashable, count: int = 2) -> int:
        """One of `count` answers, and the same one each time that `question` is asked."""
        if question not in self.made:
            if question in self._known:
                return self._known[question]
            self.made[question] = next(self._first, 0)
            self.counts.append(count)
        if self.made[question] >= count:
            raise Impossible
        return self.made[question]

    def presume(self, question: Hashable, answer: int) -> int:
        """The answer to `question`, which is `answer` unless it has been given another."""
        return self.made.get(question, self._known.setdefault(question, answer))


def each_way(
    read: Callable[[Choices], InlineAsm | Skip], known: Mapping[Hashable, int]
) -> Iterator[tuple[dict[Hashable, int], InlineAsm | Skip]]:
    """What `read` gives with each set of answers, and those answers."""
    answers: list[int] = []
    for _ in range(limits.VARIANTS):
        choices = Choices(known, answers)
        with suppress(Impossible):
            yield choices.made, read(choices)
        answers = list(choices.made.values())
        while answers and answers[-1] + 1 >= choices.counts[len(answers) - 1]:
            answers.pop()
        if not answers:
            return
        answers[-1] += 1
    yield {}, Skip.VARIANTS
