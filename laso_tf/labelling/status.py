"""How far the page's preparation has come."""

from collections.abc import Callable


class Status:
    """One thread writes it, and any may read `current`."""

    def __init__(self) -> None:
        self.current: dict[str, str | int] = {"stage": "Starting", "done": 0, "total": 0}

    def stage(self, name: str, total: int = 0) -> Callable[[int], None]:
        """Begins a stage, and gives the function that takes the count of its images done."""

        def report(done: int) -> None:
            self.current = {"stage": name, "done": done, "total": total}

        report(0)
        return report
