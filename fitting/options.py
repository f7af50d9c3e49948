"""The settings of a study file's [sampler] table."""

from typing import Annotated

from pydantic import Field

from ..data.settings import Settings


class Sampler(Settings):
    """Each chain tunes, takes `draws`, and doubles them until convergence or `max_draws`."""

    chains: Annotated[int, Field(ge=2, le=32)] = 4
    tune: Annotated[int, Field(ge=50, le=20_000)] = 150
    draws: Annotated[int, Field(ge=50, le=50_000)] = 500
    max_draws: Annotated[int, Field(ge=50, le=50_000)] = 4000
