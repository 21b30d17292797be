"""Opening a log for a run: it must be free, and of the same problem and the same objective."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from gradless.running.log.file import Contents, LogError, PathLike, read_log
from gradless.running.log.fingerprint import fingerprint, without_state
from gradless.running.log.lock import WriterLock
from gradless.running.log.writer import LogWriter


class RunLog:
    """A log that this run alone may write. The file does not change before `writer.commit`.

    Parameters
    ----------
    problem : dict
        What must be the same, as JSON values.
    seed : int or None
        None takes the stored one.
    code : dict
        The user's functions and objects, by name, of which a fingerprint is kept.

    Attributes
    ----------
    stored : Contents or None
        What earlier calls left.
    """

    def __init__(
        self,
        path: PathLike,
        problem: dict[str, Any],
        seed: int | None,
        code: Mapping[str, Any],
        accept_edits: bool,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self._code, self._digests = code, fingerprint(code)
        with ExitStack() as stack:
            stack.enter_context(closing(WriterLock(self.path)))
            self.stored = read_log(self.path)
            facts = self.stored.facts if self.stored else {}
            self.writer = stack.enter_context(closing(LogWriter(self.path, facts)))
            if self.stored:
                self._check_problem(facts, problem, seed)
                self._check_code(self.stored, accept_edits)
            if not self.stored:
                self.writer.facts |= {"problem": problem, "fingerprint": self._digests}
            self.close = stack.pop_all().close

    def reread(self) -> Contents:
        """Commit, and return all that the log now holds."""
        self.writer.commit()
        self.stored = read_log(self.path)
        assert self.stored is not None
        return self.stored

    def ignore_state(self) -> None:
        """Drop from the fingerprint what the run has changed, such as a counter or a cache."""
        facts = self.writer.facts
        kept = without_state(facts["fingerprint"], self._digests, fingerprint(self._code))
        if kept != facts["fingerprint"]:
            facts["fingerprint"] = kept

    def _check_problem(
        self, facts: dict[str, Any], problem: dict[str, Any], seed: int | None
    ) -> None:
        theirs = facts["problem"] | {"seed": facts["seed"]}
        for key, ours in (problem | ({} if seed is None else {"seed": seed})).items():
            if theirs.get(key) != ours:
                where, old, new = _first_difference(key, theirs.get(key), ours)
                raise LogError(
                    f"{self.path} is the log of another problem: its {where} is {old!r:.200}, not "
                    f"{new!r:.200}. Undo the change to resume, or give this run another log."
                )

    def _check_code(self, stored: Contents, accept_edits: bool) -> None:
        before = stored.facts["fingerprint"]
        edited = [name for name, digest in before.items() if self._digests.get(name) != digest]
        given_up = stored.facts.get("hopeless") or (edited and not accept_edits)
        # A log without a value would only stand in the way of the mended function.
        if given_up and len(stored.failures) == len(stored.rows.ids):
            self.stored = None
            self.writer.start_over()
        elif edited and accept_edits:
            self.writer.facts["fingerprint"] = self._digests
        elif edited:
            names = ", ".join(edited[:5]) + (" and more" if len(edited) > 5 else "")
            raise LogError(
                f"{self.path} was written before an edit to: {names}. Its values may no longer "
                "hold, so give this run another log. If the edit leaves them as they were, pass "
                "accept_edits=True."
            )


def _first_difference(where: str, old: Any, new: Any) -> tuple[str, Any, Any]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        key = next(key for key in old if old[key] != new[key])
        return _first_difference(f"{where}[{key!r}]", old[key], new[key])
    return where, old, new
