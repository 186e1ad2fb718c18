"""The rounds have the same mix, and no task in common. Once a round has guided a change, measure on another."""

from benchmarks.first_plans.rounds import first, second, third

ROUNDS = {"1": first.ROUND, "2": second.ROUND, "3": third.ROUND}
