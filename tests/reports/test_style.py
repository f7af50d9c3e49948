from hickfit.reports.figures.style import name_ticks, panel


def test_crowded_conditions_keep_the_values_that_tell_them_apart():
    _, axes = panel("", "", "", simulated=True)
    name_ticks(axes, [f"isSpeed = {speed}, jitter = {jitter}" for speed in (0, 1) for jitter in (15, 30, 45)])
    assert [tick.get_text() for tick in axes.get_xticklabels()] == [
        "0, 15",
        "0, 30",
        "0, 45",
        "1, 15",
        "1, 30",
        "1, 45",
    ]
    assert axes.get_xlabel() == "isSpeed, jitter"
