"""The trials of one search, from their predictions to a corrected score for the winner."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from plica.stats.cases import Classes, Model, as_model, read_repeats
from plica.stats.decoder import cross_fit
from plica.stats.objective import Objective
from plica.stats.resampling import Resamples
from plica.stats.scorer import Rival, Scorer
from plica.stats.standings import Standings


class Contest:
    """`table` holds one search's validation predictions, its trials in the order proposed."""

    def __init__(
        self,
        table: pd.DataFrame,
        classes: Classes,
        completed: Collection[str],
        sensitivity: Mapping[str, float],
    ) -> None:
        self.repeats = {
            str(trial): read_repeats(rows, classes)
            for trial, rows in table.groupby("trial", sort=False)
        }
        self.models = {trial: as_model(repeats) for trial, repeats in self.repeats.items()}
        self.resamples = Resamples.draw(
            cases for model in self.models.values() for task in model.values() for cases in task
        )
        self._completed, self._sensitivity = set(completed), sensitivity
        self._standings: dict[tuple[str, str], Standings] = {}
        self._decoded: dict[str, Model] = {}

    def standings(self, objective: Objective) -> Standings:
        keys = [(task, objective.metric) for task in objective.tasks]
        for key in set(keys) - set(self._standings):
            self._standings[key] = Standings.of_task(
                self.models, self._completed, *key, self.resamples
            )
        return Standings.mean([self._standings[key] for key in keys])

    def winner(self, objective: Objective) -> str | None:
        standings = self.standings(objective)
        among = standings.candidates
        return standings.trials[standings.best(among)] if len(among) else None

    def decoded(self, trial: str) -> Model:
        if trial not in self._decoded:
            self._decoded[trial] = cross_fit(self.repeats[trial], self._sensitivity)
        return self._decoded[trial]

    def scorers(self, winner: str, objective: Objective) -> dict[str, Scorer]:
        """For each of the winner's tasks, a scorer that corrects for picking it by `objective`."""
        standings = self.standings(objective)
        # Trials that finished after the winner was named may be better; it did not beat those.
        among, own = standings.candidates, standings.scores[standings.trials.index(winner)]
        among = among[standings.scores[among] <= own + 1e-12]
        picks = np.array(standings.trials)[standings.picks(among)]
        others = [str(trial) for trial in np.unique(picks) if trial != winner]
        stretch = standings.stretch(among) if others else (1, 1)
        per_luck = standings.optimism_per_luck(among)
        scorers = {}
        for task, repeats in self.decoded(winner).items():
            rivals = [
                Rival(self.decoded(trial)[task], np.flatnonzero(picks == trial))
                for trial in others
                if task in self.models[trial]
            ]
            searched = objective.metric if objective.tasks == (task,) else None
            scorers[task] = Scorer(repeats, self.resamples, rivals, per_luck, stretch, searched)
        return scorers
