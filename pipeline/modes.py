"""The steps that each mode of a night runs."""

DATA_STEPS = ("validate", "clicks", "sequences")
MODEL_STEPS = ("train", "evaluate", "promote")
LIST_STEPS = ("publish", "report")
MODES = {
    "full": DATA_STEPS + MODEL_STEPS + LIST_STEPS,
    "data": DATA_STEPS,
    "score": DATA_STEPS + LIST_STEPS,  # with the newest versions whose cutoff allows the date
    "champion": LIST_STEPS,  # for a live night whose training failed
}
BACKFILL_MODES = ("data", "score")
