"""The cohort, run folder, checkpoints, schedules, losses and fitting stages. Scoring imports none of it."""
