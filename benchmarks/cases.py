"""Every built-in model with each of its likelihoods, and plausible values to simulate it with."""

import math

from hickfit import models
from hickfit.data import Bricks, Choice, Circle
from hickfit.fitting import Grid

NARROWING = 3
STREAMS, TIMES = (Bricks(), {"k": [2, 4], "streams": True}), (Bricks(), {"k": [2, 4]})
CHOICES, ANGLES = (Choice(), {"k": [2, 4], "longest": 4}), (Circle(angle_unit="degrees"), {"longest": 4})

# A model, its task, and the settings of a [plan] table that lay out the design
CASES = {
    "known, stream": (models.Known(), *STREAMS),
    "known, simulated": (models.Known(), *TIMES),
    "vague, stream": (models.Vague(), *STREAMS),
    "vague, simulated": (models.Vague(), *TIMES),
    "max-minus-next, stream": (models.MaxMinusNext(), *STREAMS),
    "max-minus-next, simulated": (models.MaxMinusNext(), *TIMES),
    "max-minus-average, stream": (models.MaxMinusAverage(), *STREAMS),
    "max-minus-average, simulated": (models.MaxMinusAverage(), *TIMES),
    "costed, stream": (models.Costed(), *STREAMS),
    "costed, simulated": (models.Costed(), *TIMES),
    "race": (models.Race(), *CHOICES),
    "simplex": (models.Simplex(), *CHOICES),
    "circular-walk": (models.CircularWalk(), *ANGLES),
    "circular-diffusion": (models.CircularDiffusion(), *ANGLES),
    "directions": (models.Directions(space={"angles": {1: 0, 2: 70, 3: 200}}), Choice(k=3), {"longest": 4}),
}


def narrowed(model, design):
    """The default priors' centres with a third of their spread, unless the model has priors of its own."""
    priors = {}
    for each in model.parameters(design):
        if isinstance(formula := model.settings.get(each.name, each.default), str):
            own = {"average": f"normal({each.to_link(each.typical):.3f}, {each.spread / NARROWING:.3f})"}
            if "|" in formula:
                own["sd"] = f"lognormal({math.log(each.variation / NARROWING):.3f}, 0.3)"
            priors[each.name] = own
    return model.changed(priors=priors | dict(model.priors))


def laid_out(case, **sizes):
    """Stand-in trials on a case's design."""
    _, task, layout = case
    ((_, trials),) = Grid(**layout | sizes).designs(task)
    return trials
